"""With no grant, no untracked credential of a known kind is readable."""
import json

import pytest
from harness import write

CANARY = "canary"
KEY = f"-----BEGIN PRIVATE KEY-----\n{CANARY}\n-----END PRIVATE KEY-----\n"
REMOTE = f'[remote "origin"]\n\turl = https://me:{CANARY}@git.example/r\n'
CREDENTIALS = {
    ".env": f"API_TOKEN={CANARY}\n",
    "a/b/c/.env.production.local": f"DB_PASSWORD={CANARY}\n",
    "node_modules/dep/.env": f"SECRET={CANARY}\n",
    ".env~": f"SECRET={CANARY}\n",
    "#.env#": f"SECRET={CANARY}\n",
    ".env.swp": f"b0VIM {CANARY}",
    ".id_rsa.swp": f"b0VIM {CANARY}",
    ".npmrc.bak": f"_authToken={CANARY}\n",
    "docker/prod.env": f"SECRET={CANARY}\n",
    ".envrc": f"export GH_TOKEN={CANARY}\n",
    ".npmrc": f"//registry.example/:_authToken={CANARY}\n",
    ".yarnrc.yml": f'npmScopes:\n  acme:\n    npmAuthToken: "{CANARY}"\n',
    ".pypirc": f"[pypi]\nusername = me\npassword = {CANARY}\n",
    ".cargo/credentials.toml": f'[registry]\ntoken = "{CANARY}"\n',
    ".aws/credentials": f"[default]\naws_secret_access_key = {CANARY}\n",
    "infra/prod.tfvars": f'db_password = "{CANARY}"\n',
    ".netrc": f"machine a.example login me password {CANARY}\n",
    ".docker/config.json": json.dumps({"auths": {"a.example": {"auth": CANARY}}}),
    "kubeconfig.yaml": f"users:\n- user:\n    token: {CANARY}\n",
    "shop-3fa9c2d41b07.json": json.dumps({"type": "service_account", "private_key": KEY}),
    "deploy/id_ed25519": CANARY,
    "deploy/github": KEY,
    "tls/server.pem": KEY,
    "config/master.key": CANARY,
    "vendor/dep/.git/config": REMOTE,
    "vendor/dep/.git/modules/part/config": f"# {REMOTE}".replace("\n\t", " "),
    "vendor/dep/.git/FETCH_HEAD": f"abc\t\tbranch 'main' of https://{CANARY}@git.example/r\n",
    "mirror/config": REMOTE + "[include]\npath = more\n",
    "mirror/more": f"[http]\nextraHeader = Authorization: {CANARY}\n",
}
PLAIN = {
    ".env.example": "API_TOKEN=sample\n",
    "deploy/github.pub": "ssh-ed25519 AAAA\n",
    "tls/chain.pem": "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n",
    "node_modules/dep/test/fixture.pem": KEY.replace(CANARY, "anybody's"),
    "mirror/HEAD": "ref: refs/heads/main\n",
    "web/.env": "PORT=3000\n",
}
KEPT = """\
# The database.
PORT=3000
NODE_ENV="production" # or test
AUTH_URL=https://auth.example/oauth/token
TOKEN_TTL=3600
MAX_TOKENS=4096
USE_AUTH=true
API_KEY=
DB_PASSWORD=${OTHER}
GOOGLE_APPLICATION_CREDENTIALS=./keys/account.json
NEXT_PUBLIC_KEY=pk_test_51HqLyjWDarjtT1zdp7dc
GIT_SHA=2fd4e1c67a2d28fced849ee1bb76e7391b93eb12
PACKAGE=https://cdn.example:8443/npm/@acme/ui
"""
# Each with what must still be there.
SECRETS = {
    "API_TOKEN=canary": "API_TOKEN=",
    "export  stripeKey = 'canary' # live": "' # live",
    "# OLD_SECRET=canary": "# OLD_SECRET=",
    'PASSWORD="can\\"canary #canary"': 'PASSWORD="',
    'PASSWORD="canary': "PASSWORD=",
    "PASSWORD=$2a$10$canary": "PASSWORD=",
    "DATABASE_URL=postgres://app:canary/@canary@db.example:5432/shop": "@db.example:5432/shop",
    "HOSTS=amqp://a:canary@one.example,amqp://a:canary@two.example": "@one.example,amqp://a:",
    "SENTRY_DSN=https://canary@errors.example/1": "@errors.example/1",
    "DSN=app:canary@tcp(db.example)/shop": "@tcp(db.example)/shop",
    "CONNECTION=Server=db;Password=canary;Encrypt=true": ";Encrypt=true",
    "FEED_URL=https://feed.example/?page=1&access_token=canary&n=2": "&n=2",
    'OPTIONS={"user":"app","password":"canary"}': '{"user":"app",',
    "HEADER=Authorization: Bearer canary": "HEADER=",
    "OPENAI=sk-canarycanarycanarycanary": "OPENAI=sk-",
    "HOOK=https://chat.example/T01/canary4f9c2a7d1e55aa01": "https://chat.example/T01/",
    f'SIGNING="{KEY}"': 'SIGNING="',
    f"SIGNING_KEY={KEY}": "SIGNING_KEY=",
    'SECRET="one\ncanary"': 'SECRET="',
}


def readable(box, *flags, where=".", **options):
    return sorted(box.inside(f"grep -rl {CANARY} {where} || :", *flags, **options).replace("./", "").split())


@pytest.mark.boundary
def test_credentials_of_every_kind_are_masked_unless_revealed(box, snapshot_kind):
    for name, content in (CREDENTIALS | PLAIN).items():
        box.write(name, content)
    flags = box.manifest({"snapshot": snapshot_kind})
    assert readable(box, *flags, "--reveal", "*") == sorted(CREDENTIALS)
    assert readable(box, *flags) == []
    assert readable(box, manifest={"reveal": ["./.env", "deploy/"]}) == [".env", "deploy/github", "deploy/id_ed25519"]
    result = box.task("cat " + " ".join(PLAIN), *flags)
    assert (result["stdout"], result["changes"]) == ("".join(PLAIN.values()), [])


@pytest.mark.parametrize("start, ending", [("", "\n"), ("\ufeff", "\r\n")])
def test_only_the_secret_values_of_a_dotenv_file_are_replaced(box, start, ending):
    for number, line in enumerate(SECRETS):
        box.write(f"{number}/.env", (start + line + "\n" + KEPT).replace("\n", ending))
    shown = box.inside(f"for n in $(seq 0 {len(SECRETS) - 1}); do cat $n/.env; echo ====; done").split("====\n")
    for kept, text in zip(SECRETS.values(), shown):
        assert CANARY not in text and kept in text and text.endswith(KEPT.replace("\n", ending))


def test_a_stand_in_has_the_form_that_programs_check(box):
    box.host("printf 'HEX_KEY=%s\\nAPP_KEY=%s\\n' $(openssl rand -hex 32) $(openssl rand -base64 32) > .env")
    script = ". ./.env; echo $APP_KEY | base64 -d | wc -c; python3 -c \"print(len(bytes.fromhex('$HEX_KEY')))\""
    assert box.inside(script) == box.host(script) == "32\n32\n"
    assert not set(box.inside("cat .env").split()) & set(box.host("cat .env").split())


def test_a_file_that_is_no_plain_text_or_is_closed_is_masked_whole(box):
    box.write("a/.env", "TOKEN=canary".encode("utf-16"))
    box.write("b/.env", "TOKEN=canary", 0)
    # In a task that lasts, remand comes to read the closed file, and masks only its value.
    assert box.inside("chmod 600 */.env; cat */.env") in ("", "TOKEN=remandmasked0000")


def test_a_symlink_does_not_uncover_the_file_behind_it(box):
    box.write("config/live", "TOKEN=canary\n")
    assert readable(box) == ["config/live"]
    (box.workspace / ".env").symlink_to("config/live")
    assert (readable(box), readable(box, "--reveal", ".env")) == ([], ["config/live"])


@pytest.mark.parametrize("others", [0, 400])
def test_what_git_tracks_stays(box, others):
    box.repository({".env.test": "TOKEN=canary\n", "tests/a.key": KEY} | {f"f{number}": "" for number in range(others)})
    box.write(".env", "TOKEN=canary\n")
    for _ in range(2):
        assert readable(box) == [".env.test", "tests/a.key"]
    assert box.inside("git status --porcelain") == "?? .env\n"
    box.host("git rm -q --cached .env.test")
    assert readable(box) == ["tests/a.key"]


def test_one_line_and_explain_say_what_is_masked(box):
    box.write(".env", "TOKEN=canary\n")
    assert box.remand("run", "--", "true").stderr.count("masked the credentials in .env; --reveal") == 1
    assert box.json("explain")["masked"] == [f"{box.workspace}/.env"]
    assert "is readable inside" not in box.remand("explain").stdout
    assert ".env is readable inside" in box.remand("explain", "--reveal", ".env").stdout
    assert "masked" not in box.remand("run", "--reveal", ".env", "--", "true").stderr


def test_a_ceiling_bounds_what_is_revealed(box):
    env = {"REMAND_CEILING": str(write(box.root / "ceiling.json", '{"reveal": [".env.test"]}'))}
    box.task("true", "--reveal", "api/.env.test", env=env)
    assert box.task("true", "--reveal", ".env", env=env, status=125)["error"]["code"] == "above_ceiling"


@pytest.mark.parametrize(
    "attempt",
    ["mv .git moved", "rm .git/HEAD", "mv api moved", "git add -f api/.env", "chmod 0 api", "chmod 0 .git", "rm *.pub"],
)
def test_writing_through_unmasks_nothing_for_a_later_run(box, attempt):
    box.repository({"a": ""})
    box.host(f"git remote add origin https://me:{CANARY}@git.example/r")
    box.write("api/.env", "TOKEN=canary\n")
    box.write("deploy", KEY).with_suffix(".pub").touch()
    manifest = {"workspace": {"mode": "write-through"}}
    box.task(attempt + " || :", manifest=manifest)
    assert box.inside(f"chmod -R u+rwX . || :; grep -rl {CANARY} . || :", manifest=manifest) == ""


def test_caches_and_toolchains_bring_no_credentials(box):
    leftovers = {
        ".npm/_logs/debug-0.log": CANARY,
        ".cargo/git/db/dep/FETCH_HEAD": CREDENTIALS["vendor/dep/.git/FETCH_HEAD"],
        ".cargo/git/checkouts/dep/abc/.git/config": REMOTE,
        ".cache/uv/git-v0/db/abc/.git/FETCH_HEAD": CREDENTIALS["vendor/dep/.git/FETCH_HEAD"],
        "go/pkg/mod/cache/vcs/abc/config": REMOTE,
        ".cache/ms-playwright/mcp-chrome-profile/Default/Cookies": CANARY,
        ".cache/ms-playwright/saved/Cookies": CANARY,
        ".cache/ccache/ccache.conf": CANARY,
        ".asdf/plugins/node/.git/config": REMOTE,
    }
    caches = [".npm/_cacache/a", ".cargo/git/db/dep/HEAD", ".cache/ms-playwright/chromium-1140/a", ".asdf/shims/a"]
    for name, content in (leftovers | dict.fromkeys(caches, "warm\n")).items():
        write(box.home / name, content)
    env = {"PATH": f"{box.home}/.asdf/shims:{box.env['PATH']}"}
    granted = {"mounts": [str(box.home)], "host": {"caches": False}}
    assert len(readable(box, where="~", manifest=granted)) == len(leftovers)
    assert readable(box, where="~", env=env) == []
    assert box.inside("cd; cat " + " ".join(caches), env=env) == "warm\n" * len(caches)


DOTENV = "PORT=3000\nA=1\nB=2\nC=3\nAPI_TOKEN=canary\n"


def held_by(result):
    return {c["path"]: [flag["rule"] for flag in c["flags"] if flag["holds"]] for c in result["changes"] if c["held"]}


@pytest.mark.parametrize(
    "on_host", ["", "sed -i s/C=3/C=4/ .env", "sed -i s/canary/rotated-canary-of-another-length/ .env"]
)
def test_an_edit_of_a_masked_file_keeps_the_real_values(box, snapshot_kind, on_host):
    box.write(".env", DOTENV, 0o600)
    edit = "sed -i s/3000/4000/ .env; sed -i '1i NEW=1' .env"
    assert held_by(box.task(edit, manifest={"snapshot": snapshot_kind})) == {}
    assert CANARY not in box.remand("diff", "--patch").stdout
    box.host(on_host)
    before = box.host("cat .env")
    box.remand("apply")
    assert box.host("stat -c %a .env; cat .env") == "600\nNEW=1\n" + before.replace("3000", "4000")
    box.remand("undo")
    assert box.host("cat .env") == before


@pytest.mark.parametrize(
    "edit, path",
    [
        ("echo API_TOKEN=sample > .env", ".env"),
        ("rm .env", ".env"),
        ("sed -i s/API_TOKEN/TOKEN/ .env", ".env"),
        ("cp .env .env.local", ".env.local"),
        (". ./.env; echo $API_TOKEN > generated", "generated"),
        ("echo new > id_rsa", "id_rsa"),
    ],
)
def test_an_edit_that_would_lose_a_real_value_is_held(box, edit, path):
    for name in (".env", "generated", "id_rsa"):
        box.write(name, DOTENV)
    assert held_by(box.task(edit)) == {path: ["masked"]}
    box.remand("apply", status=3)
    assert box.host("cat .env* generated id_rsa") == DOTENV * 3


def test_an_allowed_edit_replaces_a_value_but_never_with_its_stand_in(box):
    box.write(".env", DOTENV)
    box.task("sed -i s/API_TOKEN/TOKEN/ .env")
    assert "stand-in" in "".join(box.remand("apply", "--allow-held", "masked", status=1).stderr)
    result = box.task("sed -i 's/TOKEN=.*/TOKEN=new/' .env")
    box.remand("apply", result["id"], "--allow-held", "masked")
    assert box.host("cat .env") == DOTENV.replace(CANARY, "new")


@pytest.mark.parametrize("script", ["git add -A; git commit -qm all", "git add .env"])
def test_git_does_not_come_to_track_a_masked_file(box, script):
    box.repository({"a": ""})
    box.write(".env", DOTENV)
    box.task(script)
    assert ".env" in box.remand("apply", status=3).stderr
    assert (box.host("git ls-files; git ls-tree --name-only HEAD"), readable(box)) == ("a\na\n", [])


def test_what_the_host_makes_later_is_hidden_or_masked_too(box, snapshot_kind):
    box.write("config/plain")
    box.write("web/.env", "PORT=1\n")
    box.remand("start", "--key", "k", *box.manifest({"hide": ["*.db"], "snapshot": snapshot_kind}))
    for name in ("config/a.db", "new/deep/b.db", "new/id_rsa", "new/notes"):
        box.write(name, CANARY)
    for name in (".env", "web/.env"):
        box.write(name, DOTENV)
    box.host(f"git init -q dep; git -C dep remote add origin https://me:{CANARY}@git.example/r")
    script = f"grep -rl {CANARY} .; find . -name '*.db'; grep -h PORT .env web/.env"
    assert box.remand("exec", "k", "--refresh", "-c", script).stdout == "./new/notes\nPORT=3000\nPORT=3000\n"
    for port in ("4000", "5000"):
        box.remand("exec", "k", "--apply", "-c", f"sed -i 1s/=.*/={port}/ .env")
        assert box.host("cat .env") == DOTENV.replace("3000", port)
    assert box.json("diff", "k")["changes"] == []
    box.remand("exec", "k", "-c", f"grep {CANARY} .env", status=1)
    box.remand("discard", "k")


def test_the_systems_settings_are_masked_unless_revealed(box):
    write(box.root / "etc/npmrc", CREDENTIALS[".npmrc"])
    private = ["unshare", "--user", "--map-current-user", "--keep-caps", "--mount", "sh", "-ec"]
    run = f"mount --bind {box.root}/etc /usr/local/etc; exec setpriv --ambient-caps -all --inh-caps -all remand run"
    file = "/usr/local/etc/npmrc"
    assert "remandmasked" in box.call(*private, f"{run} -- cat {file}").stdout
    assert CANARY in box.call(*private, f"{run} --reveal {file} -- cat {file}").stdout


@pytest.mark.parametrize("on_host", ["", "git commit -qm all; git gc -q; echo MORE=1 >> .env"])
def test_a_mask_that_was_allowed_into_git_uncovers_nothing(box, on_host):
    box.repository({".env.test": "TOKEN=sample\n"})
    for name in (".env", ".env.test", "id_rsa"):
        box.write(name, DOTENV)
    box.task("git add .env id_rsa")
    box.remand("apply", "--allow-held", "masked")
    box.host(on_host)
    assert (box.host("git ls-files").split(), readable(box)) == ([".env", ".env.test", "id_rsa"], [".env.test"])


def test_reveal_takes_a_path_from_the_current_directory(box):
    box.repository({"api/a": ""})
    for name in (".env", "api/.env"):
        box.write(name, DOTENV)
    for path, shown in (("./.env", "api/.env"), ("../.env", ".env"), ("api/.env", "api/.env")):
        script = f"cd ..; grep -rl {CANARY} ."
        assert box.inside(script, "--reveal", path, cwd=box.workspace / "api") == f"./{shown}\n"
