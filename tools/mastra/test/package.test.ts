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
  const copy = join(root, "copy");
  cpSync(source, copy, { recursive: true, filter: (path) => path !== modules && path !== join(source, "dist") });
  symlinkSync(modules, join(copy, "node_modules"));
  const tarball = join(copy, run(copy, "npm", "pack", "--silent").trim());

  // There is no network here, so the peer is installed as a link.
  writeFileSync(join(root, "package.json"), '{"type": "module"}');
  run(root, "npm", "install", "--offline", "--ignore-scripts", "--no-audit", tarball, join(modules, "@mastra/core"));
  mkdirSync(join(root, "node_modules/@types"));
  symlinkSync(join(modules, "@types/node"), join(root, "node_modules/@types/node"));

  const manual = readFileSync(join(source, "../../docs/mastra.md"), "utf8");
  const examples = [...manual.matchAll(/^```ts\n(.*?)^```$/gms)].map(([, code = ""], number) => {
    writeFileSync(join(root, `example${number}.ts`), code);
    return `example${number}`;
  });
  const flags = ["--strict", "--skipLibCheck", "--module", "nodenext", "--target", "es2022"];
  run(root, join(modules, ".bin/tsc"), ...flags, ...examples.map((name) => `${name}.ts`));
  assert.deepEqual(
    examples.map((name) => run(root, "node", `${name}.js`)),
    ["modified README.md\n", "false\n"],
  );
  assert.equal(onHost("README.md"), "hello\nfixed\n");
});
