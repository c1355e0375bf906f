//! `--var`: values that reach SQL as variables, and never as text.

use nybble_diagnostics::{Error, Result};
use nybble_staging::Script;

#[derive(clap::Args, Default)]
pub(crate) struct VariableFlags {
    /// Give the SQL variable @NAME this value, in place of the one that it declares; repeatable
    #[arg(long = "var", value_name = "NAME=VALUE", value_parser = parse)]
    variables: Vec<(String, String)>,
}

fn parse(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.trim_start_matches('@').split_once('=').ok_or("write NAME=VALUE")?;
    if name.is_empty() || !name.chars().all(|c| c.is_alphanumeric() || c == '_') {
        return Err("a name is letters, digits and _");
    }
    Ok((name.to_owned(), value.to_owned()))
}

impl VariableFlags {
    pub(crate) fn pairs(&self) -> Vec<(String, String)> {
        self.variables.clone()
    }

    /// A misspelled name would otherwise leave a script running on the value that it declares.
    pub(crate) fn expect_used_in<'a>(&self, scripts: impl IntoIterator<Item = &'a Script> + Clone) -> Result<()> {
        let is_used = |name: &str| scripts.clone().into_iter().any(|script| script.mentions_variable(name));
        match self.variables.iter().find(|(name, _)| !is_used(name)) {
            Some((name, _)) => Err(Error::usage(format!("--var {name} is given, but no SQL uses @{name}"))),
            None => Ok(()),
        }
    }
}
