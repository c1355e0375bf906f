//! `--report`: one page that needs no script and no other file.

mod graph;
mod html;
pub(crate) mod jobs;
pub(crate) mod replication;
pub(super) mod run;

use std::io::Write;
use std::path::{Path, PathBuf};

use nybble_diagnostics::{Error, Result};
use nybble_storage::{Destination, refuse_overwriting};

pub(crate) use self::graph::{Graph, Node};
pub(crate) use self::html::{Html, html};

/// How a thing stands. Words always say so too, for those who cannot tell the colours apart.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Tone {
    Good,
    Warning,
    Bad,
    #[default]
    Plain,
}

impl From<Tone> for Html {
    fn from(tone: Tone) -> Self {
        format!("{tone:?}").to_lowercase().into()
    }
}

pub(crate) struct Page {
    /// The command that it reports on.
    pub(crate) command: String,
    pub(crate) headline: String,
    pub(crate) tone: Tone,
    pub(crate) location: String,
    /// A few figures for the top, each with its label.
    pub(crate) figures: Vec<(&'static str, String)>,
    pub(crate) body: Html,
}

/// Finds out before the work, rather than after it, that the page could not be written.
pub(crate) fn check_path<'a>(path: &Path, inputs: impl IntoIterator<Item = &'a PathBuf>) -> Result<()> {
    refuse_overwriting(Some(path), inputs)?;
    // Opening a named pipe would use up its reader.
    if path.metadata().is_ok_and(|file| !file.is_file() && !file.is_dir()) {
        return Ok(());
    }
    Destination::open(Some(path)).map(drop).map_err(Error::usage)
}

/// How a command ends that came to `outcome` and then wrote its page. Its own failure comes first.
pub(crate) fn after(outcome: Result<()>, written: Result<()>) -> Result<()> {
    if let (Err(_), Err(failure)) = (&outcome, &written) {
        crate::render::console::note(failure.message());
    }
    outcome.and(written)
}

impl Page {
    pub(crate) fn write(self, path: &Path) -> Result<()> {
        let destination = Destination::open(Some(path))?;
        destination.writer()?.write_all(self.html().0.as_bytes()).map_err(|error| destination.failure(&error))?;
        destination.finish()
    }

    fn html(self) -> Html {
        let figure = |(label, value): (&str, String)| html!("<div><dt>{}</dt><dd>{}</dd></div>", label, value);
        let written = chrono::Local::now().format("%Y-%m-%d %H:%M:%S %:z").to_string();
        html!(
            r#"<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">
<link rel="icon" href="data:,">
<title>{0} · nybble {1}</title>
<style>{2}</style>
</head>
<body>
<main>
<header class="{3}"><p class="command">nybble {1}</p><h1>{0}</h1><p class="where"><span>{4}</span> <span>{5}</span></p></header>
<dl class="figures">{6}</dl>
{7}<footer>Written by nybble {8}</footer>
</main>
</body>
</html>
"#,
            self.headline,
            self.command,
            Html(include_str!("style.css").to_owned()),
            self.tone,
            self.location,
            written,
            self.figures.into_iter().map(figure).collect::<Html>(),
            self.body,
            env!("CARGO_PKG_VERSION"),
        )
    }
}

/// Nothing, if there is no content.
pub(crate) fn section(id: &str, title: &str, content: impl IntoIterator<Item = Html>) -> Html {
    match content.into_iter().collect::<Html>() {
        content if content.0.is_empty() => content,
        content => html!("<section id=\"{}\"><h2>{}</h2>{}</section>\n", id, title, content),
    }
}

pub(crate) fn badge(tone: Tone, word: impl ToString) -> Html {
    html!(r#"<span class="badge {}">{}</span>"#, tone, word.to_string())
}

/// Why a command failed, as the terminal showed it.
pub(crate) fn error(failure: &Error) -> Html {
    html!(r#"<pre id="error" role="alert">{}</pre>"#, failure.full_text())
}

pub(crate) fn list<'a>(points: impl IntoIterator<Item = &'a String>) -> Html {
    let items: Html = points.into_iter().map(|point| html!("<li>{}</li>", point)).collect();
    if items.0.is_empty() { items } else { html!("<ul>{}</ul>", items) }
}

/// A heading that starts with `>` aligns its column to the right. Columns that no row fills are left out.
pub(crate) fn table<const N: usize>(headings: [&str; N], rows: impl IntoIterator<Item = [Html; N]>) -> Html {
    let rows: Vec<_> = rows.into_iter().collect();
    let filled: Vec<_> = (0..N).filter(|&at| rows.iter().any(|row| !row[at].0.is_empty())).collect();
    let class = |at: usize| if headings[at].starts_with('>') { "number" } else { "text" };
    let title = |at: usize| headings[at].trim_start_matches('>');
    let heading = |&at: &usize| html!(r#"<th class="{}">{}</th>"#, class(at), title(at));
    let line = |row: &[Html; N]| {
        let cell =
            |&at: &usize| html!(r#"<td class="{}" data-title="{}">{}</td>"#, class(at), title(at), row[at].clone());
        html!("<tr>{}</tr>\n", filled.iter().map(cell).collect::<Html>())
    };
    match rows.is_empty() {
        true => Html::default(),
        false => html!(
            r#"<div class="scroll" tabindex="0"><table><thead><tr>{}</tr></thead><tbody>{}</tbody></table></div>"#,
            filled.iter().map(heading).collect::<Html>(),
            rows.iter().map(line).collect::<Html>(),
        ),
    }
}
