import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { networkInterfaces } from "node:os";
import { test } from "node:test";

test("the tests run without privilege, and with loopback only", () => {
  assert.notEqual(process.getuid?.(), 0);
  assert.match(readFileSync("/proc/self/status", "utf8"), /^CapEff:\s0+$/m);
  assert.deepEqual(Object.keys(networkInterfaces()), ["lo"]);
});
