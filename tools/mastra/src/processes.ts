import { SandboxProcessManager, type ProcessInfo, type SpawnProcessOptions } from "@mastra/core/workspace";
import type { CommandRecord, OutputPiece } from "./answers.ts";
import { BackgroundCommand } from "./background.ts";
import { blameCommand, environmentOf, execWords, KILLED, type CommandSettings } from "./command.ts";
import type { Connection } from "./connection.ts";
import { tolerate } from "./errors.ts";

function commandOf({ argv }: CommandRecord): string {
  return argv.length === 3 && argv[0] === "/bin/sh" && argv[1] === "-c" ? String(argv[2]) : argv.join(" ");
}

/** The sandbox keeps the list and the output, so a pid is good in any process that attaches to it. */
export class RemandProcessManager extends SandboxProcessManager {
  declare protected readonly _tracked: Map<string, BackgroundCommand>;
  readonly #connection: Connection;
  readonly #settings: CommandSettings;

  constructor(connection: Connection, settings: CommandSettings) {
    super();
    this.#connection = connection;
    this.#settings = settings;
  }

  override async spawn(command: string, options: SpawnProcessOptions = {}): Promise<BackgroundCommand> {
    const words = ["--background", "--env-file", "/dev/fd/0", ...execWords(command, options, this.#settings)];
    const started = await this.#connection
      .askRunning<{ pid: number }>(["exec", ...words], { input: environmentOf(options) })
      .catch(blameCommand);
    const handle = new BackgroundCommand(this.#connection, String(started.pid), options, this.#settings);
    if (options.stdinMode === "ignore") await handle.closeStdin();
    this._tracked.set(handle.pid, handle);
    return handle.follow();
  }

  override async list(): Promise<ProcessInfo[]> {
    const records = await this.#connection.ask<CommandRecord[]>(["ps"]);
    return records
      .filter((record) => (record.background || record.outcome !== null) && !this._dismissed.has(String(record.pid)))
      .map((record) => ({
        pid: String(record.pid),
        command: commandOf(record),
        running: record.running,
        exitCode: record.running ? undefined : (record.exit_code ?? KILLED),
      }));
  }

  override async get(pid: string, _options?: { release?: boolean }): Promise<BackgroundCommand | undefined> {
    // The model chooses the text.
    if (!/^[1-9]\d{0,14}$/.test(pid)) return undefined;
    const followed = this.#followed(pid);
    if (followed) return followed;
    const known = await this.#connection.ask<OutputPiece>(["output", pid]).catch(tolerate("no_such_process"));
    return known && (this.#followed(pid) ?? this.#adopt(known));
  }

  /** Lets go of every handle, and leaves the commands running. */
  disconnect(): void {
    for (const handle of this._tracked.values()) handle.disconnect();
    this._tracked.clear();
  }

  #followed(pid: string): BackgroundCommand | undefined {
    const handle = this._tracked.get(pid);
    return handle?.isLost ? undefined : handle;
  }

  #adopt(known: OutputPiece): BackgroundCommand {
    const handle = new BackgroundCommand(this.#connection, String(known.pid), {}, this.#settings);
    handle.command = commandOf(known);
    this._tracked.set(handle.pid, handle);
    return handle.follow(known);
  }
}
