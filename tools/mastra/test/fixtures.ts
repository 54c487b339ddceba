import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { TestContext } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { RequestContext } from "@mastra/core/request-context";
import { createWorkspaceTools, type Workspace } from "@mastra/core/workspace";
import { RemandSandbox, type RemandSandboxOptions } from "../src/index.ts";

/** A home, a state directory and a project of the test's own. The tests of one file run one at a time. */
export function setUp(t: TestContext) {
  const root = mkdtempSync("/var/tmp/remand-mastra-");
  const project = join(root, "project");
  mkdirSync(project);
  mkdirSync(join(root, "home"));
  writeFileSync(join(project, "README.md"), "hello\n");
  Object.assign(process.env, { HOME: join(root, "home"), REMAND_STATE_DIR: join(root, "state") });
  t.after(() => {
    for (const { id, owner } of everySandbox(root)) {
      spawnSync("remand", ["discard", "--id", id], { env: { ...process.env, REMAND_OWNER: owner } });
    }
    spawnSync("sh", ["-c", 'chmod -R u+rwx "$0"; rm -rf "$0"', root]);
  });
  return {
    root,
    project,
    make: (options: RemandSandboxOptions = {}) => new RemandSandbox({ workingDirectory: project, ...options }),
    onHost: (path: string) => readFileSync(join(project, path), "utf8"),
    sandboxCount: () => everySandbox(root).length,
  };
}

// `remand ls` shows only one owner's.
function everySandbox(root: string): { id: string; owner: string }[] {
  const folder = join(root, "state/sandboxes");
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  return readdirSync(folder).map((id) => {
    const first = readFileSync(join(folder, id, "audit.jsonl"), "utf8").split("\n", 1)[0];
    return { id, owner: (JSON.parse(first ?? "") as { owner: string }).owner };
  });
}

export function remand(...words: string[]): unknown {
  return JSON.parse(execFileSync("remand", [...words, "--json"], { encoding: "utf8", stdio: "pipe" }));
}

export async function output(sandbox: RemandSandbox, command: string): Promise<string> {
  return (await sandbox.executeCommand(command, [], { check: true })).stdout;
}

/** How many of the sandbox's processes are `sleep SECONDS`. */
export async function sleepers(sandbox: RemandSandbox, seconds: number): Promise<number> {
  const lines = await output(sandbox, "for p in /proc/[0-9]*; do tr '\\0' ' ' <$p/cmdline; echo; done; true");
  return lines.split("\n").filter((line) => line === `sleep ${seconds} `).length;
}

export async function until(what: string, holds: () => boolean | Promise<boolean>): Promise<void> {
  const deadline = Date.now() + 30_000;
  while (!(await holds())) {
    assert.ok(Date.now() < deadline, `waited in vain until ${what}`);
    await sleep(20);
  }
}

export function requestOf(user: unknown): RequestContext {
  return new RequestContext([["user", user]]);
}

interface Tool {
  execute(input: object, context: object): Promise<unknown>;
}

/** Mastra's own tools for one request, called as an agent would call them, by their names without the prefix. */
export async function toolsOf(workspace: Workspace, context: object = {}) {
  const tools = (await createWorkspaceTools(workspace)) as Record<string, Tool>;
  const call = async (name: string, input: object) => {
    const tool = tools[`mastra_workspace_${name}`];
    assert.ok(tool, `${name} is not offered`);
    const answer = await tool.execute(input, context);
    return typeof answer === "string" ? answer : JSON.stringify(answer);
  };
  return Object.assign(call, { names: Object.keys(tools).map((name) => name.replace("mastra_workspace_", "")) });
}

export function pidIn(answer: string): string {
  const pid = /PID: (\d+)/.exec(answer)?.[1];
  assert.ok(pid, answer);
  return pid;
}
