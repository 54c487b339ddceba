"""What the lanes gvisor and microvm expect otherwise, or leave out. Each reason is in docs/isolation.md."""
import os

ON_GVISOR = os.environ.get("REMAND_ISOLATION") == "gvisor"
ON_MICROVM = os.environ.get("REMAND_ISOLATION", "").startswith("microvm")
ON_GUEST = ON_GVISOR or ON_MICROVM


def by_tier(namespaces, **others):
    """What is expected on this lane's tier. `guest` stands for both of those with a kernel of their own."""
    return others.get("gvisor" if ON_GVISOR else "microvm", others.get("guest", namespaces)) if ON_GUEST else namespaces


# Each is a part of a test's id. conftest.py marks those tests `host_kernel`.
NOT_ON_A_GUEST = {
    "exec rules and breakers are refused": """
        test_policies_and_context_hold_as_for_run test_the_policy[ test_the_breakers[ test_the_ceiling[
        test_an_exec_rule_sees test_context_comes_from_the_sandbox test_a_limit_holds_across_sandboxes
        test_the_ceilings_policy_binds test_an_approval_covers_once test_the_workload_cannot_approve
        test_requests_are_bounded test_the_prompt_has_the_terminal test_a_breaker_stops_the_sandbox
        test_a_frozen_sandbox_stands_still test_a_breaker_drops_the_network test_a_live_sandbox_reloads
        test_the_workload_cannot_rewrite_its_own_policy test_a_flood_of_denials test_a_notify_command_that
        test_a_policy_judges_the_models_commands test_an_agents_next_command test_a_reload_asks_for_the_same
        test_only_a_new_server_resumes test_nor_does_an_update_or_a_crash test_review_page.py
        test_only_the_user_resumes_a_sandbox_that_a_breaker
    """,
    "--trace is refused": "[traced] -traced] test_trace_logs_each_access test_every_kind_of_result_fits",
    "no plan is remembered": "test_the_second_task_builds_its_jail test_a_plan_that_grants_more",
    "a denial is not written to a guest's process": "test_a_denial_goes_to_the_command test_a_command_hears_why",
    "devices are refused": "test_a_device_is_there_only_when_granted",
    "the nested profile is refused": """
        test_a_sandbox_around_remand test_headless_chromium[nested test_bubblewrap_needs_the_nested_profile
        test_a_nested_sandbox_cannot test_landlock_stands test_a_nested_sandbox_is_refused test_a_script_cannot_reach
    """,
    "root without a stand-in id is refused": """
        test_a_sysctl_that_allows_no_namespace test_a_failure_to_sandbox_never_runs test_each_message_is_printed
    """,
    "a watcher inside does not hear of the host's changes": """
        test_a_watcher_inside_hears test_node_hears_of_a_file test_a_watched_folder_that_the_host_renames
        test_a_watcher_hears_of_folders
    """,
    "no cgroup is used": "test_a_cgroup_that_is_named_and_unusable",
    "a refused system call is not explained": "test_a_refused_system_call test_a_guard_that_fails_a_call",
    "a denied look-up fails at once": "test_a_look_up_and_its_connection",
    "a rebuilt directory goes stale": "test_what_stands_in_a_folder",
    "nothing can be renamed onto a mounted file": "test_a_mounted_file_is_saved test_settings_are_held_and_bring",
    "a `chown` is judged by its ids alone": "test_a_change_of_owner",
    "the gateway starts with the sandbox": "test_a_task_that_never_connects_has_no_gateway",
    "a command has no keeper": "test_a_command_cannot_slip_away_by_killing_its_keeper",
    # test_gvisor.py and test_microvm.py look from inside instead.
    "the host does not see a guest's processes": """
        test_a_sandbox_ends_when_its_folder_is_deleted test_a_cancelled_command_dies
        test_without_a_key_the_sandbox_stops test_with_a_key_a_new_server_finds test_killing_remand_leaves_no_descendant
        test_faults.py test_soak.py test_killing_a_second_command
    """,
    "the release's sandbox has the default tier, which only an update changes": "test_a_stopped_live_sandbox_has_its",
    "doctor's `enforcement` is the default tier's": "test_a_working_host",
}
NOT_ON_GVISOR = {
    "gVisor lacks the interface": """
        test_seccomp_listener.py test_every_namespace_is_new test_other_socket_families test_other_abis
        test_a_harmless_call test_a_rename_that_fails
    """,
    "runsc's ptrace platform does not start under `strace -f`": """
        test_the_layers_go_by_themselves test_a_layer_that_is_slow_to_remove
    """,
    "a file stays open for writing while anything has it open": "site/page-1]",
    "a new FIFO exists only in the guest": "test_a_fifo_moves_with_its_folder",
    "a closed stream gives EPIPE and no SIGPIPE": "test_a_reader_that_leaves_ends_the_writer",
    "runsc does not start under a small `ulimit -f`": "test_what_cannot_be_logged_does_not_happen",
    "a long exec is logged without its words": "test_the_log_counts_against_the_disk",
}
NOT_ON_MICROVM = {
    "the relay has the guest's one seccomp listener": "test_seccomp_listener.py",
    "the machine does not start under a small `ulimit -f`": "test_what_cannot_be_logged_does_not_happen",
    "a long exec is logged without all its words": "test_the_log_counts_against_the_disk",
    "the namespaces of a guest's kernel have the host's numbers": "test_every_namespace_is_new",
    "they choose gVisor themselves": "test_gvisor.py",
}
HOST_KERNEL_ONLY = {**NOT_ON_A_GUEST, **(NOT_ON_MICROVM if ON_MICROVM else NOT_ON_GVISOR)}
