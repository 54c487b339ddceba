// `scripts/bench mastra` is the way in.
import assert from "node:assert/strict";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { LocalSandbox } from "@mastra/core/workspace";
import { RemandSandbox } from "../src/index.ts";

type Contenders = Record<string, () => Promise<unknown>>;

/** Takes turns, so that a busy moment of the machine hits all alike. Ratios are to the first. */
async function race(title: string, rounds: number, contenders: Contenders): Promise<void> {
  const entries = Object.entries(contenders).map(([name, act]) => ({ name, act, samples: [] as number[] }));
  for (let turn = -Math.ceil(rounds / 20); turn < rounds; turn++) {
    for (const { act, samples } of entries) {
      const began = performance.now();
      await act();
      if (turn >= 0) samples.push(performance.now() - began);
    }
  }
  console.log(`\n${title} (${rounds} rounds)`);
  let first: number | undefined;
  for (const { name, samples } of entries) {
    samples.sort((a, b) => a - b);
    const at = (share: number) => samples[Math.floor(rounds * share)] ?? NaN;
    const shown = (share: number) => `${at(share).toFixed(2).padStart(9)} ms`;
    first ??= at(0.5);
    console.log(`  ${name.padEnd(44)} median ${shown(0.5)}   p99 ${shown(0.99)}   ${(at(0.5) / first).toFixed(2)}x`);
  }
}

function running(sandbox: LocalSandbox | RemandSandbox, command: string) {
  return async () => {
    const result = await sandbox.executeCommand?.(command);
    assert.equal(result?.exitCode, 0, result?.stderr);
  };
}

const [scratch] = process.argv.slice(2);
assert.ok(scratch, "give a scratch folder");
const [own, theirs] = [join(scratch, "remand"), join(scratch, "local")];
for (const folder of [own, theirs]) {
  mkdirSync(folder);
  writeFileSync(join(folder, "file"), "x".repeat(4096));
}
const bubblewrap = new LocalSandbox({ workingDirectory: theirs, isolation: "bwrap" });
const unconfined = new LocalSandbox({ workingDirectory: theirs });
const remand = new RemandSandbox({ workingDirectory: own });
const made = [remand];
try {
  for (const command of ["true", "echo x >>log"]) {
    await race(`executeCommand(${JSON.stringify(command)})`, 400, {
      "LocalSandbox, bwrap": running(bubblewrap, command),
      RemandSandbox: running(remand, command),
      "LocalSandbox, no isolation": running(unconfined, command),
    });
  }
  await race("A new sandbox and its first command", 30, {
    "LocalSandbox, bwrap": () => running(bubblewrap.clone(), "true")(),
    RemandSandbox: () => {
      const fresh = remand.clone();
      made.push(fresh);
      return running(fresh, "true")();
    },
  });
  await race("readFile of 4 KiB", 200, { RemandFilesystem: () => remand.filesystem.readFile("file") });
} finally {
  for (const sandbox of made) await sandbox.destroy();
}
