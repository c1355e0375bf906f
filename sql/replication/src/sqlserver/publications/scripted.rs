//! The publications that a script would leave behind.

use std::collections::HashMap;

use nybble_diagnostics::{Error, Result};
use nybble_tsql::same_name;

use super::calls::{self, Call, wrong_at};
use super::setup::{Arguments, Article, Columns, Publication, Setup, Subscriber, Subscription, Table};

/// With no server to count them, each table is supposed to have this many changes.
const SUPPOSED_CHANGES: u64 = 1_000_000;

#[derive(Default)]
struct Replay {
    setup: Setup,
    /// The first spelling of each name of a kind, by its lower case.
    spellings: HashMap<(&'static str, String), String>,
}

impl Setup {
    /// Reads the script that SSMS generates for publications, or one like it.
    pub fn from_script(text: &str) -> Result<Self> {
        let mut replay = Replay::default();
        for call in calls::read(text)? {
            replay.play(&call).map_err(|why| wrong_at(text, call.span, format!("{}: {why}", call.procedure)))?;
        }
        if replay.setup.publications.is_empty() && replay.setup.other_names.is_empty() {
            return Err(Error::usage("it creates no publication")
                .with_help("in SSMS, right-click Replication and choose Generate Scripts, with the publications"));
        }
        let basis = "a million changes to each table, as a script holds no counts; --changes gives others".to_owned();
        let has_memory_filegroup = text.to_ascii_lowercase().contains("memory_optimized_data").then_some(true);
        Ok(Self { basis, has_memory_filegroup, ..replay.setup })
    }
}

fn required<'a>(arguments: &'a Arguments, name: &str) -> Result<&'a str, String> {
    arguments.text(name).ok_or_else(|| format!("@{name} is missing"))
}

fn is_or_all(wanted: &str, name: &str) -> bool {
    wanted.eq_ignore_ascii_case("all") || same_name(wanted, name)
}

fn article<'a>(publication: &'a mut Publication, arguments: &Arguments) -> Result<&'a mut Article, String> {
    let name = required(arguments, "article")?;
    let found = publication.articles.iter_mut().find(|article| same_name(&article.name, name));
    found.ok_or_else(|| format!("the script has not added an article {name} to {}", publication.name))
}

impl Replay {
    /// Names are taken to compare without case, as they do on most servers.
    fn spelled(&mut self, kind: &'static str, name: &str) -> String {
        let first = self.spellings.entry((kind, name.to_lowercase())).or_insert_with(|| name.to_owned()).clone();
        let note = format!("{name} is taken to be the {kind} {first}, which is wrong if the database minds case");
        if first != name && kind == "table" && !self.setup.notes.contains(&note) {
            self.setup.notes.push(note);
        }
        first
    }

    fn table(&mut self, schema: &str, name: &str) -> Table {
        Table { schema: self.spelled("schema", schema), name: self.spelled("table", name) }
    }

    fn subscriber(&mut self, call: &Call, database: &str) -> Result<Subscriber, String> {
        let database = call.arguments.text(database).or(call.database.as_deref());
        let server = self.spelled("server", required(&call.arguments, "subscriber")?);
        Ok(Subscriber { server, database: database.map(|name| self.spelled("database", name)) })
    }

    fn new_article(&mut self, arguments: &Arguments) -> Result<Article, String> {
        let object = arguments.text("source_object").map_or_else(|| required(arguments, "source_table"), Ok)?;
        let source = self.table(arguments.text("source_owner").unwrap_or("dbo"), object);
        let schema = arguments.text("destination_owner").unwrap_or(&source.schema);
        Ok(Article {
            name: required(arguments, "article")?.to_owned(),
            destination: self.table(schema, arguments.text("destination_table").unwrap_or(object)),
            source,
            filter: arguments.text("filter_clause").map(str::to_owned),
            columns: Columns { only: arguments.is("vertical_partition", "true"), ..Columns::default() },
            options: arguments.clone(),
            changes: SUPPOSED_CHANGES,
        })
    }

    fn play(&mut self, call: &Call) -> Result<(), String> {
        let (name, database) = (required(&call.arguments, "publication"), call.database.as_ref());
        let database = database.map(|database| self.spelled("database", database));
        if call.procedure.starts_with("sp_drop") {
            self.drop(call, name.unwrap_or("all"), &database);
            return Ok(());
        }
        let name = name?;
        let is_it = |it: &Publication| it.database == database && same_name(&it.name, name);
        match (call.procedure, self.setup.publications.iter().position(is_it)) {
            ("sp_addmergepublication", _) => self.setup.other_names.push(name.to_owned()),
            ("sp_addpublication", Some(_)) => return Err(format!("the script has already added {name}")),
            ("sp_addpublication", None) => {
                let (name, options) = (name.to_owned(), call.arguments.clone());
                self.setup.publications.push(Publication { database, name, options, ..Publication::default() });
            }
            (_, Some(at)) => self.amend(call, at)?,
            _ if self.setup.other_names.iter().any(|merge| same_name(merge, name)) => {}
            _ => {
                let place = database.map(|database| format!(" to {database}")).unwrap_or_default();
                return Err(format!("the script has not added a publication {name}{place}"));
            }
        }
        Ok(())
    }

    fn amend(&mut self, call: &Call, at: usize) -> Result<(), String> {
        let arguments = &call.arguments;
        match call.procedure {
            "sp_addarticle" => {
                let new = self.new_article(arguments)?;
                if article(&mut self.setup.publications[at], arguments).is_ok() {
                    return Err(format!("the publication already has an article {}", new.name));
                }
                self.setup.publications[at].articles.push(new);
            }
            "sp_addsubscription" => {
                let subscriber = self.subscriber(call, "destination_db")?;
                let publication = &mut self.setup.publications[at];
                let is_one = arguments.text("article").is_some() && !arguments.is("article", "all");
                let one = is_one.then(|| article(publication, arguments).map(|it| it.name.clone())).transpose()?;
                publication.subscribe(subscriber, one.as_deref(), arguments);
            }
            "sp_addpushsubscription_agent" => {
                let subscriber = self.subscriber(call, "subscriber_db")?;
                let own = self.setup.publications[at].subscriptions.iter_mut().filter(|it| it.subscriber == subscriber);
                own.for_each(|subscription| subscription.agent = arguments.clone());
            }
            _ => change(&mut self.setup.publications[at], call)?,
        }
        Ok(())
    }

    /// What is not there is passed over, as a script may clear the ground before it builds.
    fn drop(&mut self, Call { procedure, arguments, .. }: &Call, name: &str, database: &Option<String>) {
        let is_meant = |it: &Publication| it.database == *database && is_or_all(name, &it.name);
        let wanted = |argument| arguments.text(argument).unwrap_or("all");
        if *procedure == "sp_droppublication" {
            return self.setup.publications.retain(|publication| !is_meant(publication));
        }
        for Publication { articles, subscriptions, .. } in self.setup.publications.iter_mut().filter(|it| is_meant(it))
        {
            if *procedure == "sp_droparticle" {
                articles.retain(|article| !is_or_all(wanted("article"), &article.name));
                continue;
            }
            subscriptions.retain_mut(|Subscription { subscriber, articles: taken, .. }| {
                let database = subscriber.database.as_deref().unwrap_or_default();
                if !is_or_all(wanted("subscriber"), &subscriber.server)
                    || !is_or_all(wanted("destination_db"), database)
                {
                    return true;
                }
                let taken = taken.get_or_insert_with(|| articles.iter().map(|article| article.name.clone()).collect());
                taken.retain(|name| !is_or_all(wanted("article"), name));
                !taken.is_empty()
            });
        }
    }
}

fn change(publication: &mut Publication, Call { procedure, arguments, .. }: &Call) -> Result<(), String> {
    let (property, value) = (arguments.text("property").unwrap_or_default().to_lowercase(), arguments.text("value"));
    match *procedure {
        "sp_addpublication_snapshot" => publication.snapshot_agent = arguments.clone(),
        "sp_grant_publication_access" => publication.logins.extend(arguments.text("login").map(str::to_owned)),
        "sp_changepublication" => publication.options.set(&property, value.unwrap_or_default()),
        "sp_changearticle" => {
            let article = article(publication, arguments)?;
            match (property.as_str(), value) {
                ("dest_table" | "dest_object", Some(name)) => article.destination.name = name.to_owned(),
                ("destination_owner", Some(name)) => article.destination.schema = name.to_owned(),
                _ => article.options.set(&property, value.unwrap_or_default()),
            }
        }
        "sp_articlecolumn" => {
            let (columns, is_added) =
                (&mut article(publication, arguments)?.columns, !arguments.is("operation", "drop"));
            match arguments.text("column") {
                None => *columns = Columns { only: !is_added, ..Columns::default() },
                Some(name) if columns.only == is_added => columns.names.extend([name.to_owned()]),
                Some(name) => columns.names.retain(|listed| !same_name(listed, name)),
            }
        }
        "sp_articlefilter" => {
            article(publication, arguments)?.filter = arguments.text("filter_clause").map(str::to_owned)
        }
        _ => {
            let article = article(publication, arguments)?;
            article.filter = article.filter.take().or(arguments.text("filter_clause").map(str::to_owned));
        }
    }
    Ok(())
}
