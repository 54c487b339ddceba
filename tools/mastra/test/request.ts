// A server's life of one request: `request.ts PROJECT USER CALL...` prints each tool's answer, and exits.
import { RemandSandbox, TenantWorkspace } from "../src/index.ts";
import { requestOf, toolsOf } from "./fixtures.ts";

const [workingDirectory, user, ...calls] = process.argv.slice(2);
const workspace = new TenantWorkspace({
  template: new RemandSandbox({ workingDirectory }),
  tenant: ({ requestContext }) => requestContext.get("user"),
});
const tools = await toolsOf(workspace, { requestContext: requestOf(user) });
const answers = [];
for (const [name, input] of calls.map((call) => JSON.parse(call) as [string, object]))
  answers.push(await tools(name, input));
console.log(JSON.stringify(answers));
