// One Workspace with a sandbox for each tenant.
import type { RequestContext } from "@mastra/core/request-context";
import { Workspace, type WorkspaceConfig } from "@mastra/core/workspace";
import { connectionOf } from "./connection.ts";
import { RemandError } from "./errors.ts";
import type { RemandSandbox, RemandSandboxOptions } from "./sandbox.ts";

type Resolved = "sandbox" | "filesystem" | "sandboxCacheKey" | "instructions" | "mounts" | "onMount";

export interface TenantWorkspaceConfig extends Omit<WorkspaceConfig, Resolved> {
  /** Each tenant's sandbox is a clone of it. It is never started itself. */
  template: RemandSandbox;
  /** Whose request this is, as your server has authenticated it. Anything but a non-empty string is refused. */
  tenant: (context: { requestContext: RequestContext }) => unknown;
  /** What differs between tenants. Grants cannot, so that all have the same tools and instructions. */
  perTenant?: (tenant: string) => Pick<RemandSandboxOptions, "workingDirectory" | "env" | "labels" | "context">;
  /** Drops a tenant's objects from memory after so long without a request. The default is 60. */
  forgetAfterMinutes?: number;
}

function requireTenant(tenant: unknown): string {
  // A default would put all who are not signed in into one sandbox. Lone surrogates all become one character in UTF-8.
  if (typeof tenant === "string" && tenant !== "" && tenant.isWellFormed()) return tenant;
  throw new RemandError("The request has no tenant: it must be a non-empty, well-formed string", "usage");
}

/**
 * Builds the resolvers and `sandboxCacheKey`, and cleans up after them, which a plain `Workspace` never does. A tenant
 * is remand's owner, and the workspace's `id` is the key, so another process with the same `id` finds the same sandboxes.
 */
export class TenantWorkspace extends Workspace<never, never> {
  readonly #settings: Pick<TenantWorkspaceConfig, "template" | "perTenant">;
  readonly #forgetAfterMs: number;
  /** The least recently used first. */
  readonly #remembered = new Map<string, { sandbox: RemandSandbox; usedAt: number }>();
  readonly #served = new Set<string>();

  constructor({ template, tenant, perTenant, forgetAfterMinutes = 60, ...config }: TenantWorkspaceConfig) {
    const resolve = (context: { requestContext: RequestContext }) => this.sandboxOf(requireTenant(tenant(context)));
    super({
      ...config,
      id: config.id ?? "mastra",
      tools: template.workspaceConfig(config.tools).tools,
      sandbox: resolve,
      filesystem: (context) => resolve(context).filesystem,
      // Mastra asks for the key at every use, and for the sandbox only once. So this is where a use is noted.
      sandboxCacheKey: (context) => (resolve(context), requireTenant(tenant(context))),
      instructions: { dynamicSandbox: (context) => template.getInstructions(context) },
    });
    this.#settings = { template, perTenant };
    this.#forgetAfterMs = forgetAfterMinutes * 60_000;
  }

  /** For `diff`, `apply` and the like. It starts nothing. */
  sandboxOf(tenant: string): RemandSandbox {
    if (this.status === "destroying" || this.status === "destroyed")
      throw new RemandError(`Workspace ${this.id} has been destroyed`, "usage");
    const sandbox = this.#find(requireTenant(tenant));
    const now = performance.now();
    this.#remembered.delete(tenant);
    for (const [other, { usedAt }] of this.#remembered) {
      if (now - usedAt < this.#forgetAfterMs) break;
      this.#forget(other);
    }
    this.#remembered.set(tenant, { sandbox, usedAt: now });
    this.#served.add(tenant);
    return sandbox;
  }

  /** Throws away the tenant's sandbox, whichever process has started it. Its next request gets a new one. */
  async destroyTenant(tenant: string): Promise<void> {
    await this.#find(requireTenant(tenant)).destroy();
    this.#served.delete(tenant);
    this.#forget(tenant);
  }

  /** Lets go of every tenant's background processes, and leaves them running. */
  disconnect(): void {
    for (const { sandbox } of this.#remembered.values()) sandbox.disconnect();
  }

  /** Stops the sandbox of each tenant that this process has served, and keeps the files. */
  override async stop(): Promise<void> {
    await super.stop();
    await this.#forEachServed((tenant) => this.#find(tenant).stop());
  }

  /** Destroys the sandbox of each tenant that this process has served. */
  override async destroy(): Promise<void> {
    await super.destroy();
    await this.#forEachServed((tenant) => this.destroyTenant(tenant));
  }

  #find(tenant: string): RemandSandbox {
    const known = this.#remembered.get(tenant)?.sandbox;
    if (known && known.status !== "destroyed" && !known[connectionOf].isGone) return known;
    this.#forget(tenant);
    const { workingDirectory, env, labels, context } = this.#settings.perTenant?.(tenant) ?? {};
    const sandbox = this.#settings.template.clone({ id: this.id, owner: tenant, workingDirectory, labels, context });
    sandbox.setEnv((shared) => ({ ...shared, ...env }));
    return sandbox;
  }

  #forget(tenant: string): void {
    this.#remembered.delete(tenant);
    this.clearSandboxCache(tenant);
  }

  // One failure must not leave the other tenants' processes running.
  async #forEachServed(action: (tenant: string) => Promise<void>): Promise<void> {
    const errors: unknown[] = [];
    const queue = [...this.#served].values();
    const work = async () => {
      for (const tenant of queue) await action(tenant).catch((error: unknown) => errors.push(error));
    };
    await Promise.all(Array.from({ length: 8 }, work));
    if (errors.length > 0) throw new AggregateError(errors, `Could not clean up after ${errors.length} of the tenants`);
  }
}
