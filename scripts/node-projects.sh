# shellcheck shell=bash
# What the scripts that use Node share. They source it after common.sh.
# shellcheck disable=SC2154,SC2034 # common.sh sets $stage, and the callers use $with_node.

# Sets $node_bin, and installs the dependencies of each named folder unless its lock file is as last time.
need_node_projects() {
  local project
  node_bin=$(scripts/node)
  for project in "$@"; do
    ! cmp -s "$project/package-lock.json" "$project/node_modules/.installed-lock.json" || continue
    echo "Installing the npm packages of $project" >&2
    env -C "$project" PATH="$node_bin:$PATH" \
      npm ci --ignore-scripts --prefer-offline --no-audit --no-fund --no-update-notifier --loglevel error >&2
    cp "$project/package-lock.json" "$project/node_modules/.installed-lock.json"
  done
}

# Tens of thousands of files are linked in a moment, where the filesystem allows it.
link_or_copy() {
  mkdir -p "$(dirname "$2")"
  cp -al "$1" "$2" 2>/dev/null || { rm -rf "$2" && cp -a "$1" "$2"; }
  chmod -R a+rX "$(dirname "$2")"
}

# Adds the named folders to the stage under the same paths. Sets $with_node, a
# prefix that puts Node on a command's PATH.
stage_node_projects() {
  local project
  need_node_projects "$@"
  for project in "$@"; do link_or_copy "$project" "$stage/$project"; done
  local staged=$node_bin
  if [[ $node_bin != /usr/* ]]; then
    link_or_copy "$(dirname "$node_bin")" "$stage/node/prefix"
    staged=$stage/node/prefix/bin
  fi
  with_node=(env PATH="$stage/bin:$stage/test-bin:$staged:/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"
    MASTRA_TELEMETRY_DISABLED=1 MASTRA_OFFLINE=1)
}
