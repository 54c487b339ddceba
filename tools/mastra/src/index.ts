export type {
  ApplyReport,
  AuditRecord,
  Change,
  Conflict,
  Denial,
  Diff,
  Flag,
  RewindReport,
  UndoReport,
} from "./answers.ts";
export type { BackgroundCommand } from "./background.ts";
export type { RemandCommandResult } from "./command.ts";
export { RemandError, SandboxDestroyedError, SandboxTransportError } from "./errors.ts";
export { RemandFilesystem, type RemandFilesystemOptions } from "./filesystem.ts";
export type { ExecutionReport } from "./foreground.ts";
export type { Manifest, PrivateService } from "./grants.ts";
export { RemandProcessManager } from "./processes.ts";
export { RemandSandbox, type ApplyOptions, type RemandExecuteOptions, type RemandSandboxOptions } from "./sandbox.ts";
export { TenantWorkspace, type TenantWorkspaceConfig } from "./tenants.ts";
