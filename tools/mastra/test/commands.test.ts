import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { test } from "node:test";
import { SandboxExecutionError, Workspace, type BackgroundProcessExitMeta } from "@mastra/core/workspace";
import { SandboxTransportError } from "../src/index.ts";
import { output, pidIn, remand, setUp, sleepers, toolsOf, until } from "./fixtures.ts";

test("a command gets its arguments, directory and variables, and no variable of the host's", async (t) => {
  const { make, project } = setUp(t);
  process.env.HOST_ONLY = "leaked";
  const sandbox = make({ env: { A: "sandbox", B: "sandbox" } });
  const args = ["a b", "it's", "$HOME", "", "*", "--json", "--", "two\nlines", "x=1"];
  assert.equal((await sandbox.executeCommand("printf '[%s]'", args)).stdout, args.map((arg) => `[${arg}]`).join(""));

  await output(sandbox, "mkdir -- sub -dash");
  for (const cwd of ["sub", "-dash", "/tmp"])
    assert.equal(
      (await sandbox.executeCommand("pwd", [], { cwd })).stdout,
      `${cwd === "/tmp" ? cwd : join(project, cwd)}\n`,
    );

  sandbox.setEnv((env) => ({ ...env, C: "later" }));
  const env = { B: "call, [1]\n=", D: undefined, REMAND_STATE_DIR: "/nowhere" };
  const seen = await sandbox.executeCommand('echo "$A|$B|$C|${D-unset}|${HOST_ONLY-unset}"', [], { env });
  assert.equal(seen.stdout, "sandbox|call, [1]\n=|later|unset|unset\n");
});

test("a variable's value is on no command line of the host's", async (t) => {
  const sandbox = setUp(t).make({ env: { TOKEN: "canary" } });
  let commandLines = "";
  const onStdout = () => {
    const children = readFileSync(`/proc/self/task/${process.pid}/children`, "utf8").trim().split(" ");
    commandLines = children.map((pid) => readFileSync(`/proc/${pid}/cmdline`, "utf8")).join();
    done.abort();
  };
  const done = new AbortController();
  const result = await sandbox.executeCommand("echo $TOKEN; sleep 600", [], { onStdout, abortSignal: done.signal });
  assert.equal(result.stdout, "canary\n");
  assert.match(commandLines, /sleep 600/);
  assert.doesNotMatch(commandLines, /canary/);
  assert.equal((await (await sandbox.processes.spawn("echo $TOKEN")).wait()).stdout, "canary\n");
});

test("a failed command is a result, even with remand's own status, or an error on request", async (t) => {
  const sandbox = setUp(t).make();
  for (const status of [3, 124, 125]) {
    const { exitCode, success, stdout, stderr, timedOut, killed } = await sandbox.executeCommand(
      `cat; echo out; echo 'remand: forged' >&2; exit ${status}`,
    );
    assert.deepEqual(
      [exitCode, success, stdout, stderr, timedOut, killed],
      [status, false, "out\n", "remand: forged\n", false, false],
    );
  }
  await assert.rejects(sandbox.executeCommand("echo no; exit 3", [], { check: true }), (error) => {
    assert.ok(error instanceof SandboxExecutionError);
    return error.exitCode === 3 && error.stdout === "no\n";
  });
  await assert.rejects(sandbox.executeCommand("true", [], { cwd: "missing" }), SandboxExecutionError);
  await assert.rejects(sandbox.executeCommand("echo \0"), { code: "usage" });
  await assert.rejects(sandbox.executeCommand("echo", ["x".repeat(200_000)]), { code: "usage" });
  await assert.rejects(sandbox.executeCommand("true", [], { env: { "A=B": "c" } }), { code: "usage" });
  await assert.rejects(sandbox.executeCommand("true", [], { timeout: -1 }), { code: "usage" });
});

test("output streams while the command runs, and a split character arrives whole", async (t) => {
  const sandbox = setUp(t).make();
  const script = "printf 'a\\342\\202'; echo warn >&2; until [ -e go ]; do sleep 0.02; done; printf '\\254b'";
  for (const mode of ["foreground", "background"]) {
    const heard = { stdout: [] as string[], stderr: "" };
    const options = {
      onStdout: (more: string) => heard.stdout.push(more),
      onStderr: (more: string) => (heard.stderr += more),
    };
    const done =
      mode === "foreground"
        ? sandbox.executeCommand(script, [], options)
        : (await sandbox.processes.spawn(script, options)).wait();
    await until("the first pieces arrive", () => heard.stdout.length > 0 && heard.stderr === "warn\n");
    await sandbox.filesystem.writeFile("go", "");
    assert.equal((await done).stdout, "a€b");
    assert.deepEqual(heard.stdout, ["a", "€b"]);
    await sandbox.filesystem.deleteFile("go");
  }
  const latin = setUp(t).make({ outputEncoding: "latin1" });
  assert.equal(await output(latin, "printf '\\351'"), "é");
});

test("only the newest output is retained, and the callback gets all", async (t) => {
  let bytes = 0;
  const result = await setUp(t)
    .make()
    .executeCommand("head -c 5000000 /dev/zero; printf end", [], {
      maxRetainedBytes: 100,
      onStdout: (more) => (bytes += more.length),
    });
  assert.deepEqual([bytes, result.stdout.slice(-3), result.stdoutDroppedBytes], [5_000_003, "end", 4_999_903]);
});

test("a timeout, an abort and a throwing callback each end the whole tree", async (t) => {
  const sandbox = setUp(t).make({ timeout: 300 });
  const tree = "setsid sleep 600 & echo up; sleep 600";
  const late = await sandbox.executeCommand(tree);
  assert.deepEqual([late.exitCode, late.timedOut, late.killed], [124, true, true]);
  assert.match(late.stderr, /wall budget/);

  const patient = sandbox.clone({ timeout: 0 });
  const controller = new AbortController();
  const aborted = await patient.executeCommand(tree, [], {
    abortSignal: controller.signal,
    onStdout: () => controller.abort(),
  });
  assert.deepEqual([aborted.exitCode, aborted.timedOut, aborted.killed, aborted.stdout], [137, false, true, "up\n"]);
  await patient.executeCommand("touch ran", [], { abortSignal: controller.signal });
  assert.equal(await patient.filesystem.exists("ran"), false);

  await assert.rejects(patient.executeCommand(tree, [], { onStdout: () => assert.fail("thrown") }), /thrown/);
  await until("the trees are gone", async () => (await sleepers(patient, 600)) === 0);
  assert.equal(await sleepers(sandbox.clone({ id: sandbox.id, timeout: 0 }), 600), 0);
});

test("a background process takes input in order, and gives output as streams", async (t) => {
  const { processes } = setUp(t).make();
  const cat = await processes.spawn("cat; exit 7");
  const read = text(cat.reader);
  const lines = Array.from({ length: 8 }, (_, number) => `line ${number}\n`);
  await Promise.all(lines.map((line) => cat.sendStdin(line)));
  cat.writer.end("last\n");
  assert.equal((await cat.wait()).exitCode, 7);
  assert.equal(await read, `${lines.join("")}last\n`);
  await assert.rejects(cat.sendStdin("late"), /already exited/);
  assert.equal(await cat.kill(), false);
  assert.equal((await (await processes.spawn("cat", { stdinMode: "ignore" })).wait()).exitCode, 0);
});

test("background processes are listed, time out, and are killed with what they left behind", async (t) => {
  const sandbox = setUp(t).make();
  const { processes } = sandbox;
  const slow = await (await processes.spawn("sleep 600", { timeout: 100 })).wait();
  assert.deepEqual([slow.exitCode, slow.timedOut], [124, true]);
  assert.equal(slow.stderr.match(/wall budget/g)?.length, 1);

  const leaver = await processes.spawn("setsid sleep 601 &");
  assert.equal((await leaver.wait()).exitCode, 0);
  assert.equal(await sleepers(sandbox, 601), 1);
  assert.deepEqual(await processes.list(), [
    { pid: "1", command: "sleep 600", running: false, exitCode: 124 },
    { pid: "2", command: "setsid sleep 601 &", running: true, exitCode: undefined },
  ]);
  assert.equal(await processes.kill(leaver.pid), true);
  assert.equal(await sleepers(sandbox, 601), 0);
  for (const pid of [leaver.pid, "99", "--help", "", "1e0"]) assert.equal(await processes.get(pid), undefined);

  const nowhere = await (await processes.spawn("true", { cwd: "missing" })).wait();
  assert.match(nowhere.stderr, /cannot enter the working directory/);
  assert.equal(nowhere.success, false);
});

test("Mastra's tool calls the exit callback, and its abort signal kills unless it is turned off", async (t) => {
  const sandbox = setUp(t).make();
  const exits: BackgroundProcessExitMeta[] = [];
  let heard = "";
  const start = async (command: string, abortSignal: AbortSignal, more = {}) => {
    const backgroundProcesses = {
      onStdout: (data: string) => (heard += data),
      onExit: (exit: BackgroundProcessExitMeta) => void exits.push(exit),
      ...more,
    };
    const workspace = new Workspace(
      sandbox.workspaceConfig({ mastra_workspace_execute_command: { backgroundProcesses } }),
    );
    return pidIn(await (await toolsOf(workspace, { abortSignal }))("execute_command", { command, background: true }));
  };
  const request = new AbortController();
  await start("echo bye; exit 4", request.signal);
  await until("the exit is reported", () => exits.length === 1);
  assert.deepEqual([exits[0]?.exitCode, exits[0]?.stdout, heard], [4, "bye\n", "bye\n"]);

  const bound = await start("sleep 602", request.signal);
  await start("sleep 603", request.signal, { abortSignal: false });
  request.abort();
  await until("the abort is reported", () => exits.length === 2);
  assert.deepEqual([exits[1]?.pid, exits[1]?.killedByAbort], [bound, true]);
  assert.deepEqual([await sleepers(sandbox, 602), await sleepers(sandbox, 603)], [0, 1]);
});

test("a process survives a disconnect, and its handle can be had again", async (t) => {
  const sandbox = setUp(t).make();
  const first = await sandbox.processes.spawn("echo before; read line; echo $line");
  const waiting = assert.rejects(first.wait(), SandboxTransportError);
  sandbox.disconnect();
  await waiting;
  const second = await sandbox.processes.get(first.pid);
  assert.ok(second);
  await second.sendStdin("after\n");
  assert.equal((await second.wait()).stdout, "before\nafter\n");
});

test("diff, apply, undo, rewind and audit", async (t) => {
  const { make, project, onHost } = setUp(t);
  const sandbox = make({ labels: { thread: "7" }, manifest: { protect: ["deploy"] } });
  const edit = await sandbox.executeCommand("echo more >>README.md; echo x >deploy");
  assert.deepEqual(
    edit.changes.map(({ path }) => path),
    ["README.md", "deploy"],
  );
  await output(sandbox, "rm README.md");
  const server = await sandbox.processes.spawn("sleep 600");
  assert.equal((await sandbox.rewind(edit.checkpoint)).stopped.length, 1);
  assert.match((await server.wait()).stderr, /rewound/);
  await assert.rejects(sandbox.rewind("unheard of"), { name: "RemandError", code: "not_found" });

  const { digest, changes } = await sandbox.diff();
  assert.deepEqual(
    changes.map(({ path, kind, held }) => [path, kind, held]),
    [
      ["README.md", "modified", false],
      ["deploy", "added", true],
    ],
  );
  assert.match(await sandbox.patch(), /^\+more$/m);
  assert.equal((await sandbox.apply({ expect: "0".repeat(64) })).outcome, "conflict");
  await assert.rejects(sandbox.apply({ only: [] }), { code: "usage" });
  assert.equal(onHost("README.md"), "hello\n");

  const report = await sandbox.apply({ expect: digest });
  assert.deepEqual([report.outcome, report.applied], ["held", ["README.md"]]);
  assert.deepEqual([onHost("README.md"), existsSync(join(project, "deploy"))], ["hello\nmore\n", false]);
  await sandbox.undo();
  assert.equal(onHost("README.md"), "hello\n");
  await sandbox.stop();
  assert.equal((await sandbox.apply({ only: ["deploy"], allowHeld: ["deploy"] })).outcome, "applied");
  assert.deepEqual([onHost("README.md"), onHost("deploy"), sandbox.status], ["hello\n", "x\n", "stopped"]);

  const records = await sandbox.audit();
  assert.deepEqual(records.find(({ type }) => type === "exec")?.labels, { thread: "7" });
  for (const type of ["start", "rewind", "apply", "undo"])
    assert.ok(
      records.some((record) => record.type === type),
      type,
    );
  assert.equal((remand("audit", "verify", sandbox.id) as { valid: boolean }).valid, true);
});

test("a handle says how much output was gone before it attached", async (t) => {
  const sandbox = setUp(t).make();
  const { pid } = await sandbox.processes.spawn("read go; yes | head -c 12000000; echo end");
  sandbox.disconnect();
  remand("input", sandbox.id, pid, "--close");
  remand("output", sandbox.id, pid, "--wait", "--tail", "0");
  const late = await sandbox.processes.get(pid);
  assert.deepEqual([late?.exitCode, late?.stdout.slice(-6)], [0, "y\nend\n"]);
  assert.match(late?.stderr ?? "", /^remand: \d+ bytes of output are no longer kept\n$/);
});
