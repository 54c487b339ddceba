import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import {
  DirectoryNotEmptyError,
  DirectoryNotFoundError,
  FileExistsError,
  FileNotFoundError,
  IsDirectoryError,
  LocalFilesystem,
  NotDirectoryError,
  PermissionError,
  StaleFileError,
  Workspace,
  WorkspaceReadOnlyError,
  type WorkspaceFilesystem,
} from "@mastra/core/workspace";
import { RemandFilesystem } from "../src/index.ts";
import { output, setUp, toolsOf } from "./fixtures.ts";

test("Mastra's file tools and its shell see the same files, and the host sees none of it", async (t) => {
  const { make, project, onHost } = setUp(t);
  const tools = await toolsOf(new Workspace(make().workspaceConfig()));
  const shell = (command: string) => tools("execute_command", { command });

  await tools("write_file", { path: "src/a.txt", content: "by tool\n" });
  assert.equal(await shell("cat src/a.txt; echo by shell >b.txt; echo in tmp >/tmp/c; echo at home >~/d"), "by tool\n");
  for (const path of ["b.txt", join(project, "b.txt")]) assert.match(await tools("read_file", { path }), /by shell/);
  assert.match(await tools("read_file", { path: "/tmp/c" }), /in tmp/);
  assert.match(await tools("read_file", { path: "~/d" }), /at home/);
  assert.equal(await tools("execute_command", { command: "pwd", cwd: "src" }), `${project}/src\n`);

  await tools("edit_file", { path: "README.md", old_string: "hello", new_string: "edited" });
  await tools("mkdir", { path: "x/y" });
  await tools("delete", { path: "b.txt" });
  assert.equal(
    await shell("cat README.md; find . -mindepth 1 | sort | xargs"),
    "edited\n./README.md ./src ./src/a.txt ./x ./x/y\n",
  );
  assert.match(await tools("list_files", { path: "." }), /a\.txt/);
  assert.match(await tools("grep", { pattern: "by t..l" }), /src\/a\.txt:1/);
  assert.match(await tools("file_stat", { path: "src/a.txt" }), /8 bytes/);
  assert.deepEqual([readdirSync(project), onHost("README.md")], [["README.md"], "hello\n"]);
});

test("a write is refused when the shell has changed the file since it was read", async (t) => {
  const sandbox = setUp(t).make();
  const config = sandbox.workspaceConfig({ mastra_workspace_write_file: { requireReadBeforeWrite: true } });
  const tools = await toolsOf(new Workspace(config));
  const write = () => tools("write_file", { path: "README.md", content: "mine\n" });
  await tools("read_file", { path: "README.md" });
  await write();
  await tools("read_file", { path: "README.md" });
  const { modifiedAt } = await sandbox.filesystem.stat("README.md");
  await output(sandbox, "sleep 0.02; echo theirs >README.md");
  await assert.rejects(write, /modified since last read/);
  await assert.rejects(sandbox.filesystem.writeFile("README.md", "", { expectedMtime: modifiedAt }), StaleFileError);
  assert.equal(await output(sandbox, "cat README.md"), "theirs\n");
});

test("each operation answers as Mastra's LocalFilesystem does", async (t) => {
  const { make, root } = setUp(t);
  const bytes = randomBytes(300_000);
  const odd = '-odd "name"\n--json';
  const names = async (listing: Promise<{ name: string }[]>) =>
    (await listing).sort((a, b) => (a.name < b.name ? -1 : 1)).map((entry) => JSON.stringify(entry));
  const steps: [(files: WorkspaceFilesystem) => Promise<unknown>, (new (path: string) => Error)?][] = [
    [(files) => files.writeFile("d/e/f.bin", bytes)],
    [(files) => files.readFile("d/e/f.bin")],
    [(files) => files.writeFile(odd, "é")],
    [(files) => files.appendFile(odd, new Uint8Array([33]))],
    [(files) => files.readFile(odd, { encoding: "utf8" })],
    [(files) => files.writeFile("d/empty.txt", "")],
    [(files) => files.readFile("d/empty.txt")],
    [(files) => files.writeFile(odd, bytes, { overwrite: false }), FileExistsError],
    [(files) => files.writeFile("no/file", "", { recursive: false }), DirectoryNotFoundError],
    [(files) => files.readFile("missing"), FileNotFoundError],
    [(files) => files.readFile("d"), IsDirectoryError],
    [
      (files) =>
        files.stat("d/empty.txt").then(({ name, path, type, size, mimeType }) => [name, path, type, size, mimeType]),
    ],
    [(files) => files.stat("missing"), FileNotFoundError],
    [(files) => Promise.all([files.exists("d"), files.exists("missing")])],
    [(files) => names(files.readdir("d"))],
    [(files) => names(files.readdir("d", { recursive: true }))],
    [(files) => names(files.readdir("d", { recursive: true, maxDepth: 0 }))],
    [(files) => names(files.readdir("d", { recursive: true, extension: "bin" }))],
    [(files) => files.readdir("missing"), DirectoryNotFoundError],
    [(files) => files.readdir(odd), NotDirectoryError],
    [(files) => files.copyFile("d", "copy"), IsDirectoryError],
    [(files) => files.copyFile("d", "copy", { recursive: true })],
    [(files) => files.copyFile("missing", "x"), FileNotFoundError],
    [(files) => files.copyFile(odd, "d/empty.txt", { overwrite: false }), FileExistsError],
    [(files) => files.moveFile("copy", "far/away")],
    [(files) => files.readFile("far/away/e/f.bin")],
    [(files) => files.moveFile(odd, "d/empty.txt", { overwrite: false }), FileExistsError],
    [(files) => files.mkdir("d", { recursive: false })],
    [(files) => files.mkdir("a/b", { recursive: false }), DirectoryNotFoundError],
    [(files) => files.mkdir(odd), FileExistsError],
    [(files) => files.deleteFile("d"), IsDirectoryError],
    [(files) => files.deleteFile("missing"), FileNotFoundError],
    [(files) => files.deleteFile("missing", { force: true })],
    [(files) => files.rmdir(odd), NotDirectoryError],
    [(files) => files.rmdir("d"), DirectoryNotEmptyError],
    [(files) => files.rmdir("missing"), DirectoryNotFoundError],
    [(files) => files.rmdir("d", { recursive: true })],
    [(files) => files.deleteFile(odd)],
    [(files) => names(files.readdir("."))],
  ];
  const local = new LocalFilesystem({ basePath: join(root, "local") });
  const { filesystem } = make({ workingDirectory: join(root, "empty") });
  for (const [step, error] of steps) {
    if (error) for (const files of [local, filesystem]) await assert.rejects(step(files), error, String(step));
    else assert.deepEqual(await step(filesystem), await step(local), String(step));
  }
});

test("the file tools reach no more than the workload does", async (t) => {
  const { make, root, project } = setUp(t);
  const canary = join(root, "canary");
  writeFileSync(canary, "secret");
  writeFileSync(join(project, ".env"), "secret");
  const granted = make({ manifest: { mounts: [canary] } });
  const denied = make({ manifest: { hide: [".env"] } });
  for (const sandbox of [granted, denied]) await output(sandbox, `ln -s ${canary} link`);
  for (const path of [canary, "../canary", "link", ".env"]) {
    assert.equal(await granted.filesystem.readFile(path, { encoding: "utf8" }), "secret");
    await assert.rejects(denied.filesystem.readFile(path), FileNotFoundError);
  }
  await assert.rejects(granted.filesystem.writeFile("link", "changed"), PermissionError);
  const link = (await granted.filesystem.readdir(".")).find(({ name }) => name === "link");
  assert.deepEqual([link?.isSymlink, link?.symlinkTarget], [true, canary]);

  await output(denied, "mkfifo pipe; touch closed; chmod 0 closed; head -c 2000 /dev/zero >large");
  await assert.rejects(denied.filesystem.readFile("pipe"), { code: "EINVAL" });
  await assert.rejects(denied.filesystem.readFile("closed"), PermissionError);
  const narrow = new RemandFilesystem({ sandbox: denied, readOnly: true, maxFileBytes: 1999 });
  await assert.rejects(narrow.readFile("large"), { code: "EFBIG" });
  assert.equal((await denied.filesystem.readFile("large")).length, 2000);
  await assert.rejects(narrow.deleteFile("large"), WorkspaceReadOnlyError);
  await denied.writeFiles([{ path: "bulk/a", content: "1" }]);
  assert.equal(await output(denied, "cat bulk/a"), "1");
});

test("the manifest's tools narrow Mastra's, and the caller's settings cannot widen them", async (t) => {
  const { make } = setUp(t);
  const offered = async (tools: string[] | undefined, own = {}) =>
    (await toolsOf(new Workspace(make({ manifest: { tools } }).workspaceConfig(own)))).names.sort();
  const reading = ["file_stat", "grep", "list_files", "read_file"];
  const rest = ["delete", "edit_file", "execute_command", "get_process_output", "kill_process", "mkdir", "write_file"];
  assert.deepEqual(await offered(undefined), [...reading, ...rest].sort());
  assert.deepEqual(await offered(["read_file", "list_files"]), reading);
  assert.deepEqual(await offered([]), []);
  const own = {
    enabled: true,
    mastra_workspace_write_file: { enabled: true },
    mastra_workspace_read_file: { enabled: false },
  };
  assert.deepEqual(await offered(["read_file", "execute_command"], own), ["execute_command"]);
});
