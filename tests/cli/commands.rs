//! `demo`, `doctor` and `manual`, where there is no GPU.

use crate::support::{BINARY, Scratch, stderr, succeeded};

#[test]
fn the_demo_says_that_there_is_no_gpu_and_replays_a_recording() {
    let scratch = Scratch::new().with_env("STANDIN_NO_DEVICE", "1");
    let output = succeeded(scratch.run(&["demo"]));
    assert!(stderr(&output).contains("no usable GPU (CUDA_ERROR_NO_DEVICE); this is a replay"));
    let report = String::from_utf8(output.stdout).unwrap();
    assert!(
        ["NVIDIA H100", "keep_session", "grow_nodes"].iter().all(|text| report.contains(text)),
        "{report}"
    );
    assert_eq!(std::fs::read_dir(scratch.path("")).unwrap().count(), 0);
}

#[test]
fn the_doctor_names_what_is_missing_and_the_remedy() {
    let output = Scratch::new().with_env("STANDIN_NO_DEVICE", "1").run(&["doctor"]);
    let said = String::from_utf8(output.stdout).unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(said.starts_with("FAILED  driver: ") && said.contains("remedy: install"), "{said}");
}

#[test]
fn the_man_page_and_completions_have_every_command_but_the_hidden_ones() {
    let scratch = Scratch::new();
    for text in [scratch.stdout(&["manual"]), scratch.stdout(&["manual", "--completions", "bash"])]
    {
        let text = text.replace("\\-", "-");
        assert!(
            ["record", "whatif", "--fail-on", "--stacks"].iter().all(|word| text.contains(word))
        );
        assert!(!text.contains("__recorder") && !text.contains("__workload"));
    }
}

#[test]
fn an_option_of_a_program_or_of_a_misspelt_subcommand_gets_the_hint() {
    for (line, hint) in [
        (
            "sh -u x.sh",
            "sh is a program: put the command to run after `--`, as in: gpuheap-top -- sh ...",
        ),
        ("-o a.ghtrace sh x.sh --steps 3", "gpuheap-top -- sh ..."),
        ("sh x.sh --stacks 3", "gpuheap-top -- sh ..."),
        ("sh x.sh -- 3", "gpuheap-top -- sh ..."),
        ("reprot a.ghtrace --format json", "did you mean `gpuheap-top report ...`"),
        ("a.ghtrace --colour", "unexpected argument '--colour'"),
        ("report sh --colour", "unexpected argument '--colour'"),
    ] {
        let output = Scratch::new().run(&line.split(' ').collect::<Vec<_>>());
        assert_eq!(output.status.code(), Some(2));
        assert!(stderr(&output).contains(hint), "{line}: {}", stderr(&output));
    }
}

#[test]
fn bash_completes_a_subcommands_options_and_their_values() {
    let script = r#"
        source <("$0" manual --completions bash)
        COMP_WORDS=(gpuheap-top "$@") COMP_CWORD=$#
        _gpuheap__top gpuheap-top "${@: -1}" "${@: -2:1}"
        echo "${COMPREPLY[@]}""#;
    for (typed, offered) in [
        (["report", "--format", ""], "text md json html\n"),
        (["report", "a.ghtrace", "--fa"], "--fail-on\n"),
    ] {
        let scratch = Scratch::new();
        let bash = scratch.command("bash").args(["-c", script, BINARY]).args(typed).output();
        assert_eq!(String::from_utf8(succeeded(bash.unwrap()).stdout).unwrap(), offered);
    }
}
