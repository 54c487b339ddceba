"""Each message in docs/troubleshooting.md is one that remand prints."""
import errno
import os
import re

from examples import PAGES, fits
from harness import write

pytest_plugins = ["live_fixtures"]

MISTAKES = r"""
unshare -r sh -c 'echo 0 > /proc/sys/user/max_user_namespaces; remand run true'
probe without-user-namespaces remand run true
bwrap --unshare-user --unshare-pid --dev-bind / / --proc /proc --ro-bind /dev/null /proc/keys remand run true
unshare -rm sh -c 'mount --rbind / /mnt; exec chroot /mnt env -C "$PWD" remand run true'
echo '{"syscalls": "nested"}' > ../m.json; remand run -m ../m.json remand run true
echo '{"budgets": {"require_cgroup": true}}' > ../m.json; remand run -m ../m.json true
cp "$(command -v remand)" ..; ../remand diff
env PATH=/nowhere "$(command -v remand)" run --isolation gvisor true
remand run --isolation gvisor --trace true
remand run -C ~ true
echo {} > m.json; remand run -m m.json true
echo '{"egres": []}' > ../m.json; remand run -m ../m.json true
remand run 'echo hello'
remand run --secret UNSET@api.test true
remand run getent hosts api.test
remand run cat "$CANARY"
remand run touch /usr/planted
remand run unshare -U true
remand run --timeout 50ms sleep 60
git init -q ../r; git -C ../r hash-object -w --stdin < /dev/null; remand run -C ../r git clone . copy
remand diff -C /usr
echo 1 > file; remand run -c 'echo 2 > file'; echo 3 > file; remand apply
remand review --reject; remand apply
remand run -c 'echo 4 > file; touch .envrc'; remand apply
echo 5 > file; remand undo
remand run touch a; remand run touch b; remand apply
remand start --key k; remand start --key k --memory 1GiB
remand stop k; remand exec k -- true
"""


def test_each_message_is_printed_for_some_mistake(box, lives):
    canary = write(box.root / "canary")
    printed = box.call("unshare", "-cn", "sh", "-c", MISTAKES, env={"CANARY": canary}, status=125).stderr.splitlines()
    # A file of another user cannot be had here, nor a kernel with AppArmor, whose message the unit tests check.
    printed.append(os.strerror(errno.EOVERFLOW))
    messages = re.findall("`(.*?)`", "".join(re.findall(r"^\| `[^|]*", PAGES["docs/troubleshooting.md"], re.M)))
    messages.remove("AppArmor gives working user namespaces only to programs that have a profile")
    assert len(messages) > 20
    assert [text for text in messages if not any(fits(f"…{text}…", line) for line in printed)] == []
