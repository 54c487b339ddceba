// A command that belongs to the sandbox and not to this process. Its handle follows `remand output`.
import type { ChildProcess } from "node:child_process";
import type { Socket } from "node:net";
import { createInterface } from "node:readline";
import type { CommandOptions } from "@mastra/core/workspace";
import type { OutputPiece } from "./answers.ts";
import { CommandHandle, type CommandSettings, type RemandCommandResult } from "./command.ts";
import type { Connection } from "./connection.ts";
import { RemandError, SandboxTransportError, tolerate } from "./errors.ts";
import { collectComplaint, parseAnswer } from "./program.ts";

// Following goes in turns, each longer than the last. A turn's end tells of a shell that has exited and left something
// running, and bounds the life of a follower whose Node process has died.
const FIRST_TURN_SECONDS = 1;
const LONGEST_TURN_SECONDS = 30;

export class BackgroundCommand extends CommandHandle {
  readonly pid: string;
  exitCode: number | undefined;
  /** Whether this handle has stopped following before the end. The command may well go on. */
  isLost = false;
  readonly #connection: Connection;
  readonly #outcome = Promise.withResolvers<OutputPiece>();
  #following: Promise<void> = Promise.resolve();
  #follower?: ChildProcess;
  #offset = 0;
  #hasOutcome = false;
  #isAwaited: boolean;
  #input: Promise<unknown> = Promise.resolve();

  constructor(connection: Connection, pid: string, options: CommandOptions, settings: CommandSettings) {
    super(options, settings);
    this.#connection = connection;
    this.pid = pid;
    this.#isAwaited = Boolean(options.onStdout ?? options.onStderr);
    // Nobody need ever wait.
    this.#outcome.promise.catch(() => undefined);
  }

  /** `known` is what an earlier `remand output` has said. */
  follow(known?: OutputPiece): this {
    if (known) this.#take(known);
    this.#following = this.#followToEnd().catch((error: unknown) => this.#lose(error));
    return this;
  }

  override async wait(_options?: Parameters<CommandHandle["wait"]>[0]): Promise<RemandCommandResult> {
    this.#isAwaited = true;
    this.#holdProcess();
    return this.resultOf(await this.#outcome.promise);
  }

  /** `TERM`, and `KILL` for the whole tree two seconds later. Resolves when the tree is gone. */
  async kill(): Promise<boolean> {
    if (this.exitCode !== undefined) return false;
    const answer = await this.#connection.ask<{ was_running: boolean }>(["kill", this.pid]).catch(tolerate("stopped"));
    this.#isAwaited = true;
    this.#holdProcess();
    await this.#following;
    return answer?.was_running ?? false;
  }

  sendStdin(data: string): Promise<void> {
    return this.#send([], data);
  }

  override closeStdin(): Promise<void> {
    return this.#send(["--close"], "").catch((error: unknown) => {
      if (this.exitCode !== undefined) throw error;
      tolerate("closed")(error);
    });
  }

  /** Leaves the command running. */
  disconnect(): void {
    if (this.exitCode === undefined) this.#lose(new SandboxTransportError(`Disconnected from process ${this.pid}`));
  }

  // Each write is a process of its own, so they are queued to keep their order.
  async #send(words: string[], input: string): Promise<void> {
    if (this.exitCode !== undefined)
      throw new RemandError(`Process ${this.pid} has already exited with code ${this.exitCode}`, "closed");
    const sent = this.#input.then(() => this.#connection.ask(["input", ...words, this.pid], { input }));
    this.#input = sent.catch(() => undefined);
    await sent;
  }

  #lose(error: unknown): void {
    this.isLost = true;
    this.#outcome.reject(error);
    this.#follower?.kill("SIGKILL");
  }

  // A command that nobody listens to must not keep Node from exiting.
  #holdProcess(): void {
    const follower = this.#follower;
    for (const part of [follower, follower?.stdout as Socket | undefined, follower?.stderr as Socket | undefined]) {
      if (this.#isAwaited) part?.ref();
      else part?.unref();
    }
  }

  async #followToEnd(): Promise<void> {
    for (let seconds = FIRST_TURN_SECONDS; this.exitCode === undefined && !this.isLost; seconds *= 2)
      await this.#connection.diagnosed(() => this.#followFor(Math.min(seconds, LONGEST_TURN_SECONDS)));
  }

  async #followFor(seconds: number): Promise<void> {
    // Passive, or one forgotten server would keep the sandbox from ever going idle.
    const turn = ["--follow", "--passive", "--timeout", `${seconds}s`, "--offset", String(this.#offset)];
    const words = this.#connection.about(["output", "--json", ...turn, this.pid]);
    const { child, ended } = await this.#connection.program.launch(words, ["ignore", "pipe", "pipe"]);
    this.#follower = child;
    this.#holdProcess();
    const complaint = collectComplaint(child.stderr);
    for await (const line of createInterface(child.stdout as Socket)) {
      if (this.isLost) return void child.kill("SIGKILL");
      this.#take(parseAnswer({ status: null, stdout: Buffer.from(line), stderr: complaint() }) as OutputPiece);
    }
    if ((await ended) !== 0 && !this.isLost)
      throw new SandboxTransportError(`Lost the output of process ${this.pid}. ${complaint()}`.trim());
  }

  #take(piece: OutputPiece): void {
    this.#offset = piece.offset;
    if (piece.lost_bytes > 0) this.emitStderr(`remand: ${piece.lost_bytes} bytes of output are no longer kept\n`);
    for (const stream of ["stdout", "stderr"] as const) {
      const exact = piece[`${stream}_base64`];
      this.hear(stream, exact === undefined ? Buffer.from(piece[stream]) : Buffer.from(exact, "base64"));
    }
    if (!piece.running) this.hearEnd();
    if (piece.outcome !== null && !this.#hasOutcome) {
      this.#hasOutcome = true;
      for (const notice of new Set([...(piece.notices ?? []), piece.message]))
        if (notice) this.emitStderr(`remand: ${notice}\n`);
      this.#outcome.resolve(piece);
    }
    // As in Mastra's own handles, it stays undefined while something that the command left behind can still be killed.
    if (!piece.running) this.exitCode = this.resultOf(piece).exitCode;
  }
}
