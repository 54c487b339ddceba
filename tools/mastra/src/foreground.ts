// A command whose caller waits for it: one `remand exec`, with its result on a descriptor of its own.
import type { ChildProcess, StdioOptions } from "node:child_process";
import type { Readable, Writable } from "node:stream";
import type { CommandOptions } from "@mastra/core/workspace";
import type { Change, CommandEnding } from "./answers.ts";
import {
  CommandHandle,
  environmentOf,
  execWords,
  KILLED,
  type CommandSettings,
  type RemandCommandResult,
} from "./command.ts";
import type { Connection } from "./connection.ts";
import { RemandError } from "./errors.ts";
import { collect, parseAnswer } from "./program.ts";

export interface ExecutionReport extends RemandCommandResult {
  /** What this command alone changed. */
  changes: Change[];
  /** The checkpoint after it, for `rewind`. */
  checkpoint?: number;
}

type Answer = CommandEnding & Partial<Pick<ExecutionReport, "changes" | "checkpoint">>;

const OWN_LINE = Buffer.from("remand: ");
const MOMENT_MS = 1000;

export class ForegroundCommand extends CommandHandle {
  readonly pid = "";
  exitCode: number | undefined;
  readonly #connection: Connection;
  readonly #words: string[];
  readonly #environment: string;
  #child?: ChildProcess;
  #isKilled = false;
  #callbackFailure?: { error: unknown };

  constructor(connection: Connection, command: string, options: CommandOptions, settings: CommandSettings) {
    super(options, settings);
    this.#connection = connection;
    this.#environment = environmentOf(options);
    const variables = this.#environment ? ["--env-file", "/dev/fd/4"] : [];
    this.#words = ["--result", "/dev/fd/3", ...variables, ...execWords(command, options, settings)];
  }

  /** Runs the command, so it is called once. */
  override async wait(_options?: Pick<CommandOptions, "abortSignal">): Promise<ExecutionReport> {
    const answer = await this.#connection.whileRunning(() => this.#attempt());
    if (this.#callbackFailure) throw this.#callbackFailure.error;
    this.hearEnd();
    const result = this.resultOf(answer ?? { outcome: "signalled", exit_code: KILLED });
    this.exitCode = result.exitCode;
    return { ...result, changes: answer?.changes ?? [], checkpoint: answer?.checkpoint ?? undefined };
  }

  /** The supervisor kills the whole tree of a command whose caller has gone. */
  kill(): Promise<boolean> {
    this.#isKilled = true;
    this.#child?.kill("SIGKILL");
    return Promise.resolve(this.exitCode === undefined);
  }

  sendStdin(): Promise<void> {
    return Promise.reject(new RemandError("executeCommand gives a command no input; use processes.spawn", "closed"));
  }

  #pass(stream: "stdout" | "stderr", bytes: Buffer): void {
    try {
      if (!this.#callbackFailure) this.hear(stream, bytes);
    } catch (error) {
      this.#callbackFailure = { error };
      void this.kill();
    }
  }

  /** Undefined when it was killed from here. */
  async #attempt(): Promise<Answer | undefined> {
    if (this.#isKilled) return undefined;
    const words = this.#connection.about(["exec", ...this.#words]);
    const stdio: StdioOptions = ["ignore", "pipe", "pipe", "pipe", this.#environment ? "pipe" : "ignore"];
    const { child, ended } = await this.#connection.program.launch(words, stdio);
    this.#child = child;
    // When remand stops reading, its result says why.
    (child.stdio[4] as Writable | null)?.on("error", () => undefined).end(this.#environment);
    const result = collect(child, child.stdio[3] as Readable);
    child.stdout?.on("data", (bytes: Buffer) => this.#pass("stdout", bytes));

    // remand complains on standard error too. "This sandbox is stopped" must not reach the model when the command is
    // then run after all, so a first line of remand's is held for a moment, in which the result tells which it is.
    let held: Buffer[] | undefined = [];
    let timer: NodeJS.Timeout | undefined;
    const release = () => {
      for (const bytes of held ?? []) this.#pass("stderr", bytes);
      held = undefined;
    };
    child.stderr?.on("data", (bytes: Buffer) => {
      if (!held) this.#pass("stderr", bytes);
      else if (held.push(bytes) > 1 || !bytes.subarray(0, OWN_LINE.length).equals(OWN_LINE)) release();
      else timer = setTimeout(release, MOMENT_MS);
    });

    const status = await ended;
    clearTimeout(timer);
    const stdout = result();
    const isCutShort = status === null && this.#wasKilled();
    const answer = isCutShort
      ? undefined
      : (parseAnswer({ status, stdout, stderr: this.stderr.slice(-500) }) as Answer);
    release();
    return answer;
  }

  #wasKilled(): boolean {
    return this.#isKilled;
  }
}
