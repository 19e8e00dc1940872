"""The table of what counts as a deploy, and a repository's additions to it from `[deploys]` in onelane.toml."""

from __future__ import annotations

import re

from onelane.check import shell
from onelane.text import suggestion

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from onelane.workflow.settings import Settings

APPLY = "apply"  # It changes state step by step, often under a lock that an interruption leaves behind.
DEPLOY = "deploy"  # It changes a running service or a shared folder.
SITE = "site"  # It changes the target in one act, so an interruption does no harm.
PUBLISH = "publish"  # It adds one version, which no other run adds.
TEARDOWN = "teardown"  # It removes a target.
NONE = "none"
KINDS = (APPLY, DEPLOY, SITE, PUBLISH, TEARDOWN, NONE)

_PAGES, _PAGES_BRANCH = "the Pages site", "the site's branch"

# A command is a program and its subcommands. Those with a target write there whatever their arguments are.
_COMMANDS = {
    (APPLY, ""): """terraform apply, tofu apply, terragrunt apply, pulumi up, cdk deploy, cdktf deploy, sam deploy,
        serverless deploy, sls deploy, sst deploy, helm upgrade, helm install, helm rollback, helmfile apply,
        helmfile sync, aws cloudformation deploy, az deployment group create, az deployment sub create, azd up,
        azd provision, flyway migrate, liquibase update, alembic upgrade, prisma migrate deploy, rails db:migrate,
        rake db:migrate, manage.py migrate, artisan migrate, dotnet ef database update, supabase db push,
        atlas migrate apply, sqitch deploy, dbmate up, knex migrate:latest, kamal deploy, migrate up, goose up,
        sqlx migrate run, diesel migration run, drizzle-kit migrate, sequelize db:migrate, typeorm migration:run,
        npm db:migrate, pnpm db:migrate, yarn db:migrate, mix ecto.migrate, flask db upgrade""",
    (DEPLOY, ""): """kubectl apply, kubectl set image, kubectl rollout restart, kubectl rollout undo, oc apply,
        argocd app sync, ansible-playbook, aws s3 sync, aws ecs update-service, aws lambda update-function-code,
        aws deploy create-deployment, gcloud run deploy, gcloud app deploy, gcloud functions deploy, az webapp deploy,
        az containerapp update, docker stack deploy, cf push, heroku container:release, railway up, nomad job run,
        cap production deploy, cap staging deploy, git push heroku, git push dokku, gsutil rsync, gcloud storage rsync,
        az storage blob upload-batch, rsync""",
    (SITE, _PAGES_BRANCH): "mike deploy, mkdocs gh-deploy, ghp-import, gh-pages, docusaurus deploy, git push",
    (SITE, ""): "netlify deploy, vercel deploy, wrangler deploy, wrangler pages deploy, surge",
    (PUBLISH, ""): """npm publish, pnpm publish, yarn publish, yarn npm publish, bun publish, lerna publish,
        changeset publish, semantic-release, release-it, jsr publish, deno publish, twine upload, uv publish,
        poetry publish, hatch publish, flit publish, pdm publish, maturin publish, maturin upload, cargo publish,
        gem push, nuget push, dotnet nuget push, mvn deploy, mvnw deploy, mvn release:perform, helm push,
        goreleaser release, gh release create, vsce publish, ovsx publish, pod trunk push,
        dart pub publish, mix hex.publish, sam publish, multi-semantic-release""",
    (TEARDOWN, ""): """terraform destroy, tofu destroy, terragrunt destroy, pulumi destroy, cdk destroy, sst remove,
        serverless remove, helm uninstall, helm delete, helmfile destroy, azd down""",
    (NONE, ""): "pnpm deploy, pkg-pr-new",
}
_ACTIONS = {
    (APPLY, ""): """dflook/terraform-apply, dflook/tofu-apply, azure/arm-deploy, azure/bicep-deploy,
        aws-actions/aws-cloudformation-github-deploy""",
    (DEPLOY, ""): """aws-actions/amazon-ecs-deploy-task-definition, azure/webapps-deploy, azure/k8s-deploy,
        azure/functions-action, azure/container-apps-deploy-action, google-github-actions/deploy-cloudrun,
        google-github-actions/deploy-appengine, google-github-actions/deploy-cloud-functions,
        akhileshns/heroku-deploy, einaregilsson/beanstalk-deploy, samkirkland/ftp-deploy-action,
        jakejarvis/s3-sync-action""",
    (SITE, _PAGES): "actions/deploy-pages",
    (SITE, _PAGES_BRANCH): """peaceiris/actions-gh-pages, jamesives/github-pages-deploy-action,
        crazy-max/ghaction-github-pages""",
    (SITE, ""): """nwtgck/actions-netlify, amondnet/vercel-action, cloudflare/pages-action,
        firebaseextended/action-hosting-deploy, azure/static-web-apps-deploy""",
    (PUBLISH, ""): """pypa/gh-action-pypi-publish, js-devtools/npm-publish, softprops/action-gh-release,
        ncipollo/release-action, actions/create-release, changesets/action,
        helm/chart-releaser-action, cycjimmy/semantic-release-action, rubygems/release-gem,
        python-semantic-release/python-semantic-release""",
    (TEARDOWN, ""): "dflook/terraform-destroy, dflook/terraform-destroy-workspace, dflook/tofu-destroy",
    (NONE, ""): "getsentry/action-release",
}

# A site is replaced whole, unless one of these commands or inputs says that only a part of it is.
PARTS_OF_SITE = ("mike deploy", "destination_dir", "target-folder", "keep_files")

# These hand a rollout to a platform in one request, and then only watch it: stopping them does not stop the rollout.
# So does a published action of the kind `deploy`, unless its name says that it copies files or runs commands.
HANDED_OVER = (
    "aws ecs update-service", "aws lambda update-function-code", "aws deploy create-deployment", "gcloud run deploy",
    "az containerapp update",
)  # fmt: skip
STEPWISE = frozenset(("ftp", "sftp", "sync", "rsync", "ssh", "scp", "helm", "terraform", "cdk"))

# Actions that only run a program: the input that has its arguments, the program, and its default subcommand.
_FRONTS = {
    "pulumi/actions": ("command", "pulumi", ""),
    "cloudflare/wrangler-action": ("command", "wrangler", "deploy"),
    "goreleaser/goreleaser-action": ("args", "goreleaser", "release"),
}

# Without one of these inputs, the action only prepares.
NEEDED_INPUTS = {"changesets/action": ("publish", "publish-script")}

# Anything else is judged by its name: that of a script, a task, an action or a called workflow.
_VERBS = {
    "destroy": TEARDOWN, "teardown": TEARDOWN, "undeploy": TEARDOWN, "deploy": DEPLOY, "redeploy": DEPLOY,
    "deployer": DEPLOY, "rollback": DEPLOY, "publish": PUBLISH,
}  # fmt: skip
_ONLY_ABOUT_IT = frozenset((
    "approval", "approve", "await", "build", "can", "check", "checks", "comment", "count", "coverage", "detect",
    "diff", "dry", "dryrun", "e2e", "gate", "generate", "get", "key", "lint", "local", "list", "monitor", "notes",
    "notice", "notify", "plan", "pre", "prep", "prepare", "report", "reports", "result", "results", "setup", "should",
    "show", "smoke", "status", "summary", "test", "tests", "validate", "verify", "wait",
))  # fmt: skip
_TASK_RUNNERS = frozenset((
    "make", "just", "task", "mise", "rake", "npm", "pnpm", "yarn", "bun", "tox", "nox", "invoke", "gradle", "gradlew",
    "sbt", "turbo", "nx",
))  # fmt: skip
_TAKES_NO_SUBCOMMAND = frozenset((
    "echo", "printf", "cd", "pushd", "mkdir", "rm", "cp", "mv", "ls", "cat", "touch", "chmod", "test", "[", "[[",
    "for", "case", "grep",
))  # fmt: skip
_WORD = re.compile(r"[A-Z]?[a-z0-9]+|[A-Z]+")


class Entry:
    """`listed` is false for a guess from a name."""

    def __init__(self, kind: str, what: str, target: str = "", *, listed: bool = True) -> None:
        self.kind = kind
        self.what = what
        self.target = target
        self.listed = listed
        self.says_deploy = "deploy" in what and "migrate" not in what


def words_of(name: str) -> set[str]:
    return {word.lower() for word in _WORD.findall(name)}


def wrapped_script(step: dict[str, Any]) -> str:
    """The script of an action that only runs one, such as a retry or a cloud's command line."""
    given = step["with"] if isinstance(step.get("with"), dict) else {}
    action = str(step.get("uses")).partition("@")[0].lower()
    if action in _FRONTS and not given.get("install-only"):
        key, program, default = _FRONTS[action]
        lines = str(given.get(key) or "-").splitlines()
        return "\n".join(f"{program} {default * line.startswith('-')} {line}" for line in lines)
    keys = ("script",) if "ssh" in action else ("command", "inlineScript", "run")
    return next((script for key in keys if isinstance(script := given.get(key), str)), "")


def guess(name: str, what: str) -> Entry | None:
    """Judge a name such as `deploy-app.sh`, by its first or last word. `check-deploy` only speaks of a deploy."""
    words = [word.lower() for word in _WORD.findall(name.lstrip(".").partition(".")[0])]
    words = [word for word in words if word not in ("action", "actions", "gh", "github", "ci", "run")]
    if not words or not _ONLY_ABOUT_IT.isdisjoint(words[words.index("and") + 1 :] if "and" in words else words):
        return None
    if "apply" in words and not {"terraform", "tf", "tofu"}.isdisjoint(words):
        return Entry(APPLY, what, listed=False)
    kind = PUBLISH if words == ["release"] else _VERBS.get(words[-1]) or _VERBS.get(words[0])
    return Entry(kind, what, listed=False) if kind else None


class DeployTable:
    """A repository's own entries come first."""

    def __init__(self, settings: Settings) -> None:
        own = _read_additions(settings)
        self.jobs = {entry.what: entry for entry in own["jobs"]}
        self._actions = {entry.what.lower().rstrip("/"): entry for entry in [*_entries(_ACTIONS), *own["actions"]]}
        self._commands: dict[str, list[tuple[list[str], Entry]]] = {}
        commands = [(shell.commands(entry.what)[0], entry) for entry in own["commands"]]
        self._hints = {"deploy", "destroy", "teardown", "rollback", "publish", "release", "apply", "migrate"}
        for words, entry in commands + [(entry.what.split(), entry) for entry in _entries(_COMMANDS)]:
            self._commands.setdefault(shell.program(words), []).append((shell.operands(words), entry))
            if not any(hint in entry.what for hint in self._hints):
                self._hints.add(shell.program(words).lower() + " " * bool(shell.operands(words)))
        self._hints = self._hints - {"git "} | {"git push"}
        self._hinted: dict[str, bool] = {}

    def could_match(self, step: dict[str, Any]) -> bool:
        """A quick look at a step as written, which says no to most."""
        if "parallel" in step or (isinstance(step.get("uses"), str) and self._hinted_action(step["uses"])):
            return True
        text = step.get("run") or wrapped_script(step)
        if not isinstance(text, str) or not text:
            return False
        if text not in self._hinted:
            self._hinted[text] = any(map(text.lower().__contains__, self._hints))
        return self._hinted[text]

    def _hinted_action(self, uses: str) -> bool:
        if uses not in self._hinted:
            self._hinted[uses] = self.action(uses) is not None
        return self._hinted[uses]

    def action(self, uses: str) -> Entry | None:
        """Judge an action or a called workflow."""
        name = uses.partition("@")[0].rstrip("/")
        return self._actions.get(name.lower()) or guess(name.rpartition("/")[2], name)

    def command(self, words: list[str]) -> Entry | None:
        program, operands = shell.program(words), shell.operands(words)
        runs_a_tool = program in ("pnpm", "yarn", "bun") and operands[1:] and operands[0] in self._commands
        if runs_a_tool and (inner := self.command(words[words.index(operands[0]) :])):
            return inner
        for subcommands, entry in self._commands.get(program, ()):
            if any(operands[at : at + len(subcommands)] == subcommands for at in range(len(operands) + 1)):
                return entry
        if program in _TASK_RUNNERS:
            guesses = (guess(task, f"{program} {task}") for task in operands if not {"=", "/", "$"} & set(task))
            return next(filter(None, guesses), None)
        if operands[:1] == ["deploy"] and program not in _TAKES_NO_SUBCOMMAND:
            return Entry(DEPLOY, f"{words[0]} deploy", listed=False)
        is_script = not {"/", ".", "-"}.isdisjoint(words[0]) and "=" not in words[0] and operands[:1] != ["="]
        if is_script and not words_of(" ".join(operands[:1])) & (_ONLY_ABOUT_IT - {"test", "build"}):
            return guess(program, words[0])
        return None


def writes_out(what: str, words: list[str]) -> bool:
    """A program that copies also downloads, and fills caches. It deploys where it overwrites something remote."""
    last = words[-1].lower()
    if what == "git push":
        return last.endswith("gh-pages") and not {"-f", "--force"}.isdisjoint(words)
    if what == "rsync":
        return ":" in last and any(word.startswith("--delete") for word in words)
    if what in ("aws s3 sync", "gsutil rsync", "gcloud storage rsync"):
        places = shell.operands(words)[what.count(" ") + 1 :]
        return any(
            place.strip("\"'").startswith(("s3://", "gs://")) and "cache" not in place.lower() for place in places
        )
    return True


def _entries(table: dict[tuple[str, str], str]) -> list[Entry]:
    return [Entry(kind, name.strip(), target) for (kind, target), names in table.items() for name in names.split(",")]


def _read_additions(settings: Settings) -> dict[str, list[Entry]]:
    additions: dict[str, list[Entry]] = {"commands": [], "actions": [], "jobs": []}
    for section, table in settings.deploys.items():
        if section not in additions:
            hint = suggestion(section, additions) or ": use commands, actions or jobs"
            raise settings.error(f"[deploys] has no key '{section}'{hint}", "deploys", section)
        if not isinstance(table, dict):
            raise settings.error(f"'{section}' must be a table of names and their kinds", "deploys", section)
        additions[section] = [_read_entry(settings, section, name, value) for name, value in table.items()]
    return additions


def _read_entry(settings: Settings, section: str, name: str, value: Any) -> Entry:
    fields = value if isinstance(value, dict) else {"kind": value}
    kind, target = fields.get("kind"), fields.get("target", "")
    if strange := [key for key in fields if key not in ("kind", "target")]:
        problem = f"'{name}' has no key '{strange[0]}': use kind and target"
    elif kind not in KINDS:
        problem = f"the kind of '{name}' must be one of {', '.join(KINDS)}"
    elif not isinstance(target, str):
        problem = f"the target of '{name}' must be text"
    elif section == "commands" and len(shell.commands(name)) != 1:
        problem = f"'{name}' must be one program, with any subcommands"
    else:
        return Entry(kind, name, target and f"'{target}'")
    raise settings.error(problem, section, name)
