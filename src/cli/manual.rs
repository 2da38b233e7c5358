use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use clap::CommandFactory;
use clap_complete::Shell;
use clap_mangen::Man;

use super::{Cli, output};

/// Print the man page, or completions for a shell
#[derive(clap::Args)]
pub struct Args {
    /// Print this shell's completions instead
    #[arg(long, value_name = "SHELL")]
    completions: Option<Shell>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let mut text = Vec::new();
    match args.completions {
        Some(shell) => text = completions(shell)?.into(),
        None => man_page(&mut text)?,
    }
    output::Args::default().write(&[], |out| Ok(out.write_all(&text)?))?;
    Ok(ExitCode::SUCCESS)
}

fn completions(shell: Shell) -> Result<String> {
    let mut script = Vec::new();
    // zsh would take a subcommand for the first FILE, so files are offered along with subcommands.
    let mut command = visible(|argument| shell != Shell::Zsh || !argument.is_positional());
    clap_complete::generate(shell, &mut command, env!("CARGO_PKG_NAME"), &mut script);
    Ok(String::from_utf8(script)?
        .replace(":: :_gpuheap-top_commands", ":: :{_gpuheap-top_commands; _files}")
        // For bash, the generator spells the name's hyphen in two ways.
        .replace("gpuheap__subcmd__top", "gpuheap__top"))
}

/// The completion generators would offer hidden subcommands too.
fn visible(wanted: impl Fn(&&clap::Arg) -> bool) -> clap::Command {
    let full = Cli::command();
    let subcommands =
        full.get_subcommands().filter(|subcommand| !subcommand.is_hide_set()).cloned();
    clap::Command::new(env!("CARGO_PKG_NAME"))
        .args(full.get_arguments().filter(wanted).cloned())
        .subcommands(subcommands)
}

/// One page, with a section for each subcommand.
fn man_page(out: &mut Vec<u8>) -> Result<()> {
    let man = Man::new(Cli::command());
    man.render_title(out)?;
    man.render_name_section(out)?;
    man.render_synopsis_section(out)?;
    man.render_options_section(out)?;
    for subcommand in visible(|_| true).get_subcommands() {
        let mut options = Vec::new();
        Man::new(subcommand.clone()).render_options_section(&mut options)?;
        let heading = format!(
            ".SH \"gpuheap\\-top {}\"\n{}",
            subcommand.get_name(),
            subcommand.get_about().unwrap_or_default()
        );
        out.write_all(String::from_utf8(options)?.replace(".SH OPTIONS", &heading).as_bytes())?;
    }
    Ok(man.render_extra_section(out)?)
}
