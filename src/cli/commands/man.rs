//! `rechunk man`.

use clap::CommandFactory;

use crate::cli::args::{Arguments, EXAMPLES};
use crate::cli::failure::{Failure, Result};
use crate::cli::show::console::print_result;

/// One page. The commands share most of the job's options, so each lists only its own.
pub fn run() -> Result {
    let root = Arguments::command().mut_args(|option| option.hide_short_help(false));
    let render = |page: &mut Vec<u8>| {
        let manual = clap_mangen::Man::new(root.clone().override_usage(None::<&str>));
        manual.render_title(page)?;
        manual.render_name_section(page)?;
        page.extend(b".SH SYNOPSIS\n\\fBrechunk \\-\\-source\\fR STORE \\fB\\-\\-target\\fR STORE ");
        page.extend(b"\\fB\\-\\-chunks\\fR SPEC [OPTIONS]\n.br\n\\fBrechunk\\fR COMMAND [OPTIONS]\n");
        manual.render_description_section(page)?;
        page.extend(commands_section(&root).bytes());
        manual.render_options_section(page)?;
        page.extend(format!(".SH NOTES\n.nf\n{}\n.fi\n", roff(EXAMPLES)).bytes());
        manual.render_version_section(page)
    };
    let mut page = Vec::new();
    render(&mut page).map_err(|error| Failure::Failed(format!("cannot render the manual: {error}")))?;
    print_result(String::from_utf8_lossy(&page).trim_end())
}

fn commands_section(root: &clap::Command) -> String {
    let mut section = ".SH COMMANDS\n".to_owned();
    for command in root.get_subcommands() {
        let about = command.get_about().unwrap_or_default();
        section += &format!(".TP\n\\fBrechunk {}\\fR\n{}\n.RS\n", command.get_name(), roff(&about.to_string()));
        let is_own = |option: &&clap::Arg| root.get_arguments().all(|shared| shared.get_id() != option.get_id());
        for option in command.get_arguments().filter(is_own) {
            let flag = option.get_long().map(|name| format!("--{name} ")).unwrap_or_default();
            let value = option.get_value_names().filter(|_| option.get_action().takes_values()).unwrap_or_default();
            let help = option.get_help().unwrap_or_default().to_string();
            section += &format!(".TP\n\\fB{}\\fR{}\n{}\n", roff(&flag), value.join(" "), roff(&help));
        }
        section += ".RE\n";
    }
    section
}

fn roff(text: &str) -> String {
    text.replace('\\', "\\e").replace('-', "\\-").replace('\'', "\\(aq")
}
