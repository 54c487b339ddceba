import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { cpSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { setUp } from "./fixtures.ts";

const source = dirname(import.meta.dirname);
const modules = join(source, "node_modules");

function run(cwd: string, program: string, ...words: string[]): string {
  const { status, stdout, stderr } = spawnSync(program, words, { cwd, encoding: "utf8" });
  assert.equal(status, 0, stdout + stderr);
  return stdout;
}

test("the packed package installs, and the manual's examples compile strictly and run with it", (t) => {
  const { root, onHost } = setUp(t);
  const copy = join(root, "checkout/tools/mastra");
  cpSync(source, copy, { recursive: true, filter: (path) => path !== modules && path !== join(source, "dist") });
  symlinkSync(modules, join(copy, "node_modules"));
  const manual = readFileSync(join(source, "../../docs/mastra.md"), "utf8");

  // There is no network here, so `npm ci` has been run before, and the peer is installed as a link.
  const [pack = "", install = ""] = /^```sh\n(.*?)^```$/ms.exec(manual)?.[1]?.split("\n") ?? [];
  run(join(root, "checkout"), "sh", "-ec", pack.replace("npm ci && ", ""));
  writeFileSync(join(root, "package.json"), '{"type": "module"}');
  const offline = `npm install --offline --ignore-scripts --no-audit "${join(modules, "@mastra/core")}"`;
  run(root, "sh", "-ec", install.replace("npm install", offline).replace("PATH/TO", "./checkout"));
  mkdirSync(join(root, "node_modules/@types"));
  symlinkSync(join(modules, "@types/node"), join(root, "node_modules/@types/node"));

  const examples = [...manual.matchAll(/^```ts\n(.*?)^```$/gms)].map(([, code = ""], number) => {
    writeFileSync(join(root, `example${number}.ts`), code);
    return `example${number}`;
  });
  const excerpt = /^```ts\n(.*?)^```$/ms.exec(readFileSync(join(source, "README.md"), "utf8"))?.[1];
  assert.ok(excerpt && manual.includes(excerpt), "the package's README shows a part of the manual's example");
  const flags = ["--strict", "--skipLibCheck", "--module", "nodenext", "--target", "es2022"];
  run(root, join(modules, ".bin/tsc"), ...flags, ...examples.map((name) => `${name}.ts`));
  assert.deepEqual(
    examples.map((name) => run(root, "node", `${name}.js`)),
    ["modified README.md\n", "false\n"],
  );
  assert.equal(onHost("README.md"), "hello\nfixed\n");
});
