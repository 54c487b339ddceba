// Narrows Mastra's workspace tools to the manifest's `tools`.
import { WORKSPACE_TOOLS, type WorkspaceToolName, type WorkspaceToolsConfig } from "@mastra/core/workspace";

const { FILESYSTEM, SANDBOX, SEARCH, LSP } = WORKSPACE_TOOLS;

// Mastra has more tools than a manifest has names, so each goes with the names that give the same power.
const NEEDS: Partial<Record<WorkspaceToolName, string[]>> = {
  [SANDBOX.EXECUTE_COMMAND]: ["execute_command"],
  [SANDBOX.GET_PROCESS_OUTPUT]: ["get_process_output"],
  [SANDBOX.KILL_PROCESS]: ["kill_process"],
  [FILESYSTEM.READ_FILE]: ["read_file"],
  [FILESYSTEM.GREP]: ["read_file", "list_files"],
  [FILESYSTEM.LIST_FILES]: ["list_files"],
  [FILESYSTEM.FILE_STAT]: ["list_files"],
  [FILESYSTEM.WRITE_FILE]: ["write_file"],
  [FILESYSTEM.MKDIR]: ["write_file"],
  [FILESYSTEM.DELETE]: ["write_file"],
  [FILESYSTEM.EDIT_FILE]: ["edit_file"],
  [FILESYSTEM.AST_EDIT]: ["edit_file"],
  [FILESYSTEM.APPLY_PATCH]: ["edit_file", "write_file"],
  [SEARCH.SEARCH]: ["read_file", "list_files"],
  [SEARCH.INDEX]: ["write_file"],
};

/** The caller's own settings hold, except that they cannot turn on what the manifest leaves out. */
export function narrowTools(allowed: string[] | undefined, own: WorkspaceToolsConfig = {}): WorkspaceToolsConfig {
  // Mastra opens the file that the model names for this one on the host, past the sandbox.
  if (!allowed) return { ...own, [LSP.LSP_INSPECT]: { enabled: false } };
  // Off by default, so that a tool of a later Mastra is not offered unasked.
  const narrowed: WorkspaceToolsConfig = { ...own, enabled: false };
  for (const name of Object.values(WORKSPACE_TOOLS).flatMap((group) => Object.values(group) as WorkspaceToolName[])) {
    const isAllowed = NEEDS[name]?.every((need) => allowed.includes(need)) ?? false;
    const byDefault = name === FILESYSTEM.APPLY_PATCH ? false : (own.enabled ?? true);
    Object.assign(narrowed, { [name]: { ...own[name], enabled: isAllowed && (own[name]?.enabled ?? byDefault) } });
  }
  return narrowed;
}
