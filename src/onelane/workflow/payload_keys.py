"""The members that GitHub's objects have. In a simulation, one of these is unknown and any other name is null."""

GITHUB_KEYS = frozenset("actor_id ref_protected repository_id repository_owner_id repositoryurl retention_days".split())  # noqa: SIM905

_COMMON = "id node_id url html_url created_at updated_at"
_TOPIC = f"""{_COMMON} active_lock_reason assignee assignees author_association body closed_at comments comments_url
    draft labels locked milestone number state title user"""
_SIDE = "label ref repo sha user"

_TRIAGE = "opened edited closed reopened assigned unassigned labeled unlabeled locked unlocked milestoned demilestoned"
_PULL_REQUEST = f"""{_TRIAGE} synchronize converted_to_draft ready_for_review review_requested review_request_removed
    auto_merge_enabled auto_merge_disabled enqueued dequeued stacked"""

ACTIVITY_TYPES = {
    event: actions.split()
    for event, actions in {
        "pull_request": _PULL_REQUEST,
        "pull_request_target": _PULL_REQUEST,
        "pull_request_review": "submitted edited dismissed",
        "issues": f"{_TRIAGE} deleted transferred pinned unpinned typed untyped field_added field_removed",
        "issue_comment": "created edited deleted",
        "release": "published unpublished created edited deleted prereleased released",
        "workflow_run": "requested in_progress completed",
    }.items()
}

OBJECT_KEYS = {
    path: frozenset(keys.split())
    for path, keys in {
        "pull_request": f"""{_TOPIC} _links additions auto_merge base changed_files commits commits_url deletions
            diff_url head issue_url maintainer_can_modify merge_commit_sha mergeable mergeable_state merged merged_at
            merged_by patch_url rebaseable requested_reviewers requested_teams review_comment_url review_comments
            review_comments_url stack statuses_url""",
        "pull_request.head": _SIDE,
        "pull_request.base": _SIDE,
        "issue": f"""{_TOPIC} events_url issue_dependencies_summary issue_field_values labels_url parent_issue_url
            performed_via_github_app pinned_comment reactions repository_url state_reason sub_issues_summary
            timeline_url type""",
        "issue.pull_request": "url html_url diff_url patch_url merged_at",
        "merge_group": "head_sha head_ref base_sha base_ref head_commit",
        "release": f"""{_COMMON} assets assets_url author body discussion_url draft immutable mentions_count name
            prerelease published_at reactions tag_name tarball_url target_commitish upload_url zipball_url""",
        "workflow_run": f"""{_COMMON} actor artifacts_url cancel_url check_suite_id check_suite_node_id check_suite_url
            conclusion display_title event head_branch head_commit head_repository head_sha jobs_url logs_url name path
            previous_attempt_url pull_requests referenced_workflows repository rerun_url run_attempt run_number
            run_started_at status triggering_actor workflow_id workflow_url""",
    }.items()
}
