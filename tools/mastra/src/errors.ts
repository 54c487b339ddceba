import { SandboxError } from "@mastra/core/workspace";

/** remand refused or failed. `code` is the `error.code` of its JSON, such as `manifest_changed`. */
export class RemandError extends SandboxError {
  override name = "RemandError";
}

/** The sandbox and its files are gone for good. Only a new `RemandSandbox` helps. */
export class SandboxDestroyedError extends RemandError {
  override name = "SandboxDestroyedError";

  constructor(sandbox: string) {
    super(`Sandbox ${sandbox} has been destroyed, or is another owner's`, "destroyed", { sandbox });
  }
}

/** remand could not be run, or the connection broke. The command may have run in part; the next call reconnects. */
export class SandboxTransportError extends RemandError {
  override name = "SandboxTransportError";

  constructor(message: string, cause?: unknown) {
    super(message, "transport");
    if (cause !== undefined) this.cause = cause;
  }
}

export function hasCode(error: unknown, ...codes: string[]): error is RemandError {
  return error instanceof RemandError && codes.includes(error.code);
}

/** For `catch`: turns the errors with these codes into `undefined`. */
export function tolerate(...codes: string[]): (error: unknown) => undefined {
  return (error) => {
    if (hasCode(error, ...codes)) return undefined;
    throw error;
  };
}
