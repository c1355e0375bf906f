//! A scripted stand-in for SQL Server. It speaks the real protocol, runs no SQL, and answers as its test tells it to.
//!
//! It does follow tables and transactions, so as to refuse what SQL Server is documented to refuse.

mod alter;
mod catalog;
mod connection;
mod domain;
mod login;
mod reply;
mod rules;
mod standard;
mod tests;
mod types;
mod values;
mod wire;
mod words;

use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use regex::{Regex, RegexBuilder};

use self::catalog::{Catalog, Table};
pub use self::domain::Domain;
pub use self::login::Login;
pub use self::reply::{NULL, Reply};
use super::Rows;
use crate::support::{Outcome, python, repository, scriptdom};

#[derive(Clone)]
pub struct Options {
    pub year: u32,
    /// Offers TLS, with [`certificate`](super::certificate).
    pub tls: bool,
    /// That of every login.
    pub password: String,
    pub collation: &'static str,
    pub has_memory_filegroup: bool,
    pub read_committed_snapshot: bool,
    /// The events that a DDL trigger covers, such as `DROP_TABLE`.
    pub ddl_trigger: &'static [&'static str],
    /// How many rows fit in a memory-optimized table, and the error for more.
    pub memory_quota: Option<(u64, u32)>,
    pub may_unmask: bool,
    /// The Microsoft Entra group through which the login comes, with no user of its own.
    pub entra_group: Option<&'static str>,
    pub domain: Domain,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            year: 2022,
            tls: false,
            password: "secret".to_owned(),
            collation: "SQL_Latin1_General_CP1_CI_AS",
            has_memory_filegroup: true,
            read_committed_snapshot: false,
            ddl_trigger: &[],
            memory_quota: None,
            may_unmask: true,
            entra_group: None,
            domain: Domain::default(),
        }
    }
}

impl Options {
    pub fn major_version(&self) -> u8 {
        12 + [2016, 2017, 2019, 2022, 2025].iter().filter(|year| **year <= self.year).count() as u8
    }
}

/// A batch, or the text given to `sp_executesql`.
#[derive(Clone, Debug)]
pub struct Request {
    pub sql: String,
    pub database: String,
    /// Counts from 0, in the order of connecting.
    pub connection: usize,
    /// Whether a transaction was open when it came.
    pub in_transaction: bool,
    catalog: Arc<Catalog>,
}

impl Request {
    /// The table of this name, quoted or not, as it was when the request came.
    pub fn table(&self, name: &str) -> Option<&Table> {
        self.catalog.find(&words::name(&words::of_connection(name, self.connection)).0)
    }
}

#[derive(Clone, Debug)]
pub struct Bulk {
    /// `schema.table`, without quotes. A temporary table's name ends with its connection's number.
    pub table: String,
    pub connection: usize,
    pub columns: Vec<String>,
    pub rows: Rows,
    /// The bytes as they came, which also make a result set.
    pub replay: Reply,
}

type Handler = Arc<Mutex<dyn FnMut(&Request) -> Option<Reply> + Send>>;

#[derive(Default)]
struct State {
    options: Options,
    handlers: Vec<(Regex, Handler)>,
    catalog: Catalog,
    logins: Vec<Login>,
    requests: Vec<Request>,
    bulks: Vec<Bulk>,
    violations: Vec<u32>,
    is_closed: bool,
}

pub struct Tds {
    pub port: u16,
    state: Arc<Mutex<State>>,
}

impl Tds {
    pub fn start() -> Self {
        Self::with(Options::default())
    }

    pub fn with(options: Options) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let state = Arc::new(Mutex::new(State { options, ..State::default() }));
        let server = Self { port: listener.local_addr().unwrap().port(), state: state.clone() };
        thread::spawn(move || {
            let clients = listener.incoming().flatten().take_while(|_| !state.lock().unwrap().is_closed);
            for (number, client) in clients.enumerate() {
                let state = state.clone();
                thread::spawn(move || connection::serve(client, number, &state));
            }
        });
        server
    }

    pub fn url(&self, database: &str) -> String {
        let options = self.state().options.clone();
        let password = utf8_percent_encode(&options.password, NON_ALPHANUMERIC);
        let encryption = if options.tls { "TrustServerCertificate=true" } else { "encrypt=disable" };
        format!("sqlserver://sa:{password}@127.0.0.1:{}/{database}?{encryption}", self.port)
    }

    /// Handles the batches in which `pattern` is found, whatever their case. The latest handler is asked first, and
    /// `None` passes a batch on.
    pub fn intercept(&self, pattern: &str, handler: impl FnMut(&Request) -> Option<Reply> + Send + 'static) {
        let pattern = RegexBuilder::new(pattern).case_insensitive(true).dot_matches_new_line(true).build().unwrap();
        self.state().handlers.push((pattern, Arc::new(Mutex::new(handler))));
    }

    pub fn on(&self, pattern: &str, mut handler: impl FnMut(&Request) -> Reply + Send + 'static) {
        self.intercept(pattern, move |request| Some(handler(request)));
    }

    pub fn reply(&self, pattern: &str, reply: Reply) {
        self.on(pattern, move |_| reply.clone());
    }

    /// Gives the replies in turn, and the last one from then on.
    pub fn replies(&self, pattern: &str, replies: impl IntoIterator<Item = Reply>) {
        let mut replies: Vec<_> = replies.into_iter().collect();
        self.on(pattern, move |_| if replies.len() > 1 { replies.remove(0) } else { replies[0].clone() });
    }

    pub fn once(&self, pattern: &str, reply: Reply) {
        let mut reply = Some(reply);
        self.intercept(pattern, move |_| reply.take());
    }

    /// Adds a table that was there before the test.
    pub fn create(&self, definition: &str) {
        let mut state = self.state();
        let table = Table::defined(&words::split(definition), state.options.collation);
        state.catalog.add(table);
    }

    /// Changes the options for the connections to come.
    pub fn configure(&self, change: impl FnOnce(&mut Options)) {
        change(&mut self.state().options);
    }

    /// Marks a table as an article of a publication.
    pub fn publish(&self, table: &str) {
        self.state().catalog.change(&words::name(&words::split(table)).0, |table| table.is_published = true);
    }

    /// Empties the tables that are only in memory, as a failover does.
    pub fn fail_over(&self) {
        self.state().catalog.tables.iter_mut().filter(|table| !table.is_durable).for_each(|table| table.loaded = 0);
    }

    pub fn logins(&self) -> Vec<Login> {
        self.state().logins.clone()
    }

    pub fn requests(&self) -> Vec<Request> {
        self.state().requests.clone()
    }

    pub fn statements(&self) -> Vec<String> {
        self.requests().into_iter().map(|request| request.sql).collect()
    }

    pub fn bulks(&self) -> Vec<Bulk> {
        self.state().bulks.clone()
    }

    /// The errors that were raised for breaking a rule, and not by a handler.
    pub fn violations(&self) -> Vec<u32> {
        self.state().violations.clone()
    }

    /// ScriptDom lacks only `INSERT BULK`, which is the protocol's and not a user's to write.
    #[track_caller]
    pub fn assert_all_parse(&self) {
        let year = self.state().options.year;
        scriptdom::assert_all_parse(year, self.statements().iter().filter(|sql| !sql.starts_with("INSERT BULK")));
    }

    /// The rows of a query, as python-tds reads them.
    pub fn read_with_pytds(&self, query: &str) -> Rows {
        let script = repository().join("tests/support/servers/tds/read_with_pytds.py");
        let outcome = Outcome::from(python().arg(script).args([&self.port.to_string(), query]).output().unwrap());
        serde_json::from_value(outcome.ok().json()).unwrap()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(|poisoned| poisoned.into_inner())
    }
}

impl Drop for Tds {
    fn drop(&mut self) {
        self.state().is_closed = true;
        // Wakes the listener, so that it ends.
        TcpStream::connect(("127.0.0.1", self.port)).ok();
    }
}
