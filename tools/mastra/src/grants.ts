// Turns a sandbox's options into a manifest, and asks remand what that grants.
import { createHash } from "node:crypto";
import { mkdirSync } from "node:fs";
import { isIP } from "node:net";
import type { Explanation } from "./answers.ts";
import { RemandError } from "./errors.ts";
import { flag, type Call, type Program } from "./program.ts";

/** A manifest as an object. Relative paths start at the current directory. */
export interface Manifest {
  egress?: unknown[];
  ports?: { publish?: unknown[]; host?: unknown[] };
  budgets?: Record<string, unknown>;
  [key: string]: unknown;
}

/** A port on the host's loopback, or a name with the private ranges that it may resolve to. */
export type PrivateService = number | { host: string; addresses: string[]; ports?: number[] };

export interface GrantOptions {
  /** A file, a preset or the manifest itself. The default is `$REMAND_MANIFEST`, else no grants. */
  manifest?: string | Manifest;
  /** The SHA-256 of each manifest file that lies inside the workspace and has not been trusted. */
  manifestDigest?: string | string[];
  /** Public hosts to allow beyond the manifest's, as `HOST[:PORT]`. `*` is any. */
  allowHosts?: string[];
  /** `ISOLATED` refuses to start with any way into a private network. `PRIVATE` opens `privateServices`. */
  networkIsolation?: "ISOLATED" | "PRIVATE";
  privateServices?: PrivateService[];
  /** Stops the sandbox after so long without use. The next call resumes it with its files. */
  idleTimeoutMinutes?: number;
}

function check({ networkIsolation, privateServices, idleTimeoutMinutes: idle }: GrantOptions): void {
  if (![undefined, "ISOLATED", "PRIVATE"].includes(networkIsolation))
    throw new RemandError(`networkIsolation is ISOLATED or PRIVATE, not ${String(networkIsolation)}`, "usage");
  if ((networkIsolation === "PRIVATE") !== Boolean(privateServices?.length))
    throw new RemandError('networkIsolation: "PRIVATE" and a list of privateServices go together', "usage");
  if (idle !== undefined && !(Number.isFinite(idle) && idle > 0))
    throw new RemandError(`idleTimeoutMinutes must be above zero, not ${idle}`, "usage");
}

function compose(options: GrantOptions): string | Manifest | undefined {
  const { manifest = process.env.REMAND_MANIFEST || undefined, privateServices, idleTimeoutMinutes } = options;
  if (privateServices === undefined && idleTimeoutMinutes === undefined) return manifest;
  const whole: Manifest = typeof manifest === "string" ? { extends: [manifest] } : { ...manifest };
  if (idleTimeoutMinutes !== undefined)
    whole.budgets = { ...whole.budgets, idle: `${Math.ceil(idleTimeoutMinutes * 60_000)}ms` };
  for (const service of privateServices ?? []) {
    if (typeof service === "number") whole.ports = { ...whole.ports, host: [...(whole.ports?.host ?? []), service] };
    else whole.egress = [...(whole.egress ?? []), service];
  }
  return whole;
}

export class Grants {
  readonly #program: Program;
  readonly #options: GrantOptions;
  readonly #manifest: string | Manifest | undefined;
  readonly #cwd = process.cwd();
  #explanation?: Explanation;
  #instructions?: string;
  /** Undefined leaves it to the manifest, and then to the current directory. */
  workspace: string | undefined;

  constructor(program: Program, options: GrantOptions, workspace: string | undefined) {
    check(options);
    this.#program = program;
    this.#options = options;
    this.#manifest = compose(options);
    this.workspace = workspace;
  }

  #request(): { words: string[]; call: Call } {
    const manifest = this.#manifest;
    const document = typeof manifest === "object" ? JSON.stringify(manifest) : undefined;
    const pins = [this.#options.manifestDigest ?? []].flat();
    // Once there is any pin, remand wants one for the outermost manifest.
    if (document !== undefined && pins.length > 0) pins.push(createHash("sha256").update(document).digest("hex"));
    const words = [
      ...flag("--manifest", typeof manifest === "object" ? "/dev/stdin" : manifest),
      ...flag("--manifest-digest", pins),
      ...flag("-C", this.workspace),
      ...flag("--allow-host", this.#options.allowHosts),
    ];
    return { words, call: { document, cwd: this.#cwd } };
  }

  #makeWorkspace(): void {
    if (this.workspace !== undefined) mkdirSync(this.workspace, { recursive: true });
  }

  /** What `remand start` needs. The manifest's files may have changed, so earlier answers are forgotten. */
  prepareStart(): { words: string[]; call: Call } {
    this.#explanation = this.#instructions = undefined;
    this.#makeWorkspace();
    if (this.#options.networkIsolation === "ISOLATED") this.#requireIsolation();
    return this.#request();
  }

  #requireIsolation(): void {
    const { egress, ports } = this.explain().manifest;
    const isPrivate = (rule: (typeof egress)[number]) =>
      Boolean(rule.addresses?.length) || Boolean(rule.connect) || isIP(rule.host.replace(/^\[|\]$/g, "")) !== 0;
    const ways = [...egress.filter(isPrivate).map((rule) => rule.host), ...(ports.host.length ? ["ports.host"] : [])];
    if (ways.length > 0)
      throw new RemandError(`networkIsolation is ISOLATED, but the manifest grants ${ways.join(", ")}`, "usage");
  }

  explain(): Explanation {
    if (this.#explanation) return this.#explanation;
    this.#makeWorkspace();
    const { words, call } = this.#request();
    return (this.#explanation = this.#program.askSync(["explain", ...words], call) as Explanation);
  }

  /** Holds no id, owner or host path, so that every tenant has the same prompt. */
  instructions(): string {
    if (this.#instructions !== undefined) return this.#instructions;
    const { words, call } = this.#request();
    const { text } = this.#program.askSync(["explain", "--for-model", ...words], call) as { text: string };
    return (this.#instructions = text.trimEnd());
  }
}
