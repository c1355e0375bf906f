//! One client's session: its requests, the rules, and the handlers.

use std::io;
use std::net::TcpStream;
use std::sync::Mutex;

use super::catalog::{Catalog, Table};
use super::reply::{COLUMNS, Ending, ROW};
use super::rules::{Session, Verdict};
use super::types::Type;
use super::wire::{ATTENTION, BATCH, BULK_LOAD, RESULT, RPC, Reader, Wire, from_utf16, token};
use super::words::{self, Word, after};
use super::{Bulk, Login, Options, Reply, Request, State, standard, values};

const EXECUTE_SQL: [u8; 4] = [0xFF, 0xFF, 10, 0];

struct Connection<'a> {
    number: usize,
    state: &'a Mutex<State>,
    options: Options,
    session: Session,
    /// The table of the last `INSERT BULK`, and the types that it declared.
    loading: Option<(Table, Vec<Type>)>,
}

pub(super) fn serve(client: TcpStream, number: usize, state: &Mutex<State>) -> io::Result<()> {
    let (mut wire, options) = (Wire::new(client)?, state.lock().unwrap().options.clone());
    let mut login = Login::receive(&mut wire, &options)?;
    let mut accepted = (login.password == options.password || login.token.is_some()).then(Vec::new);
    if let Some(token) = login.sspi.take() {
        let (account, last_token) = options.domain.accept(&mut wire, token)?.unzip();
        (login.user, accepted) = (account.unwrap_or_default(), last_token);
    }
    state.lock().unwrap().logins.push(login.clone());
    let Some(last_token) = accepted else {
        return wire.send(RESULT, &Reply::error(18456, &format!("Login failed for user '{}'.", login.user)).bytes());
    };
    wire.send(RESULT, &Reply::tokens([last_token, login.welcome(&options)].concat()).bytes())?;
    wire.packet_size = login.packet_size;
    let mut connection = Connection { number, state, options, session: Session::new(&login.database), loading: None };
    loop {
        let (kind, message) = wire.receive()?;
        let was_in_transaction = connection.session.transactions > 0;
        let reply = connection.answer(kind, Reader(&message));
        // A client must quote the transaction's descriptor in each request until the transaction ends.
        let change = match (was_in_transaction, connection.session.transactions > 0) {
            (false, true) => token(0xE3, &[&[8, 8], &[1; 8], &[0]]),
            (true, false) => token(0xE3, &[&[9, 0, 8], &[1; 8]]),
            _ => Vec::new(),
        };
        match reply.ending {
            Ending::Done => wire.send(RESULT, &[change, reply.bytes()].concat())?,
            Ending::HangUp => return Ok(()),
            Ending::Silence => {}
        }
    }
}

impl Connection<'_> {
    fn answer(&mut self, kind: u8, mut message: Reader) -> Reply {
        if kind == BATCH || kind == RPC {
            let headers = message.number(4);
            message.take(headers - 4);
        }
        match kind {
            BATCH => self.batch(from_utf16(message.0), Session::follow),
            RPC => {
                assert_eq!(message.take(4), EXECUTE_SQL, "only sp_executesql can be called");
                let (_options, _name, _status) = (message.number(2), message.text(1), message.byte());
                let text = Type::read_description(&mut message).unframe(&mut message).unwrap();
                self.batch(from_utf16(&text), Session::follow_nested)
            }
            BULK_LOAD => self.bulk(message).unwrap_or_else(|(number, message)| self.violation(number, message)),
            ATTENTION => Reply::cancelled(),
            _ => panic!("a message of kind {kind} is not understood"),
        }
    }

    fn batch(&mut self, sql: String, follow: fn(&mut Session, &[Word], &mut Catalog, &Options) -> Verdict) -> Reply {
        let (words, database) = (words::of_connection(&sql, self.number), self.session.database.clone());
        let mut state = self.state.lock().unwrap();
        let (mut catalog, in_transaction) = (state.catalog.clone(), self.session.transactions > 0);
        let request =
            Request { sql, database, connection: self.number, in_transaction, catalog: catalog.clone().into() };
        state.requests.push(request.clone());
        let handlers = state.handlers.iter().rev().filter(|(pattern, _)| pattern.is_match(&request.sql));
        let handlers: Vec<_> = handlers.map(|(_, handler)| handler.clone()).collect();
        drop(state);

        if let Err((number, message)) = follow(&mut self.session.clone(), &words, &mut catalog, &self.options) {
            return self.violation(number, &format!("{message} In: {}", request.sql));
        }
        let scripted = handlers.iter().find_map(|handler| handler.lock().unwrap()(&request));
        let mut reply = scripted.unwrap_or_else(|| standard::answer(&request.sql, &words, &catalog, &self.options));
        if request.sql.ends_with("SELECT ROWCOUNT_BIG()") {
            reply = reply.and_its_count();
        }
        if reply.is_failure() {
            self.session.transactions = 0;
        } else {
            follow(&mut self.session, &words, &mut self.state.lock().unwrap().catalog, &self.options).unwrap();
            self.loading = after(&words, "INSERT BULK").and_then(|rest| {
                let declared = words::list(words::enclosed(rest)).map(|column| Type::declared(&column[1..], true));
                Some((catalog.find(&words::name(rest).0)?.clone(), declared.collect()))
            });
        }
        reply
    }

    fn bulk(&mut self, mut message: Reader) -> Result<Reply, (u32, &'static str)> {
        let (table, declared) = self.loading.take().ok_or((4022, "Bulk load data was not expected."))?;
        let (whole, mut columns, mut rows) = (message.0, Vec::new(), Vec::new());
        assert_eq!(message.byte(), COLUMNS);
        assert_eq!(message.number(2), declared.len());
        for declared in &declared {
            let (_user_type, _flags) = (message.number(4), message.number(2));
            let kind = Type::read_description(&mut message);
            if declared.scale != kind.scale {
                return Err((4875, "Invalid column attribute from bcp client."));
            }
            let _table = kind.is_legacy().then(|| message.text(2));
            let column = table.column(&message.text(1)).filter(|column| column.kind == kind);
            columns.push(column.ok_or((4816, "Invalid column type from bcp client."))?);
        }
        while message.0.first() == Some(&ROW) {
            message.byte();
            let row = columns.iter().map(|column| match column.kind.unframe(&mut message) {
                None if column.is_nullable => Ok(None),
                None => Err((515, "Cannot insert the value NULL.")),
                Some(bytes) if column.kind.admits(bytes.len()) => Ok(Some(values::decode(column.kind, &bytes))),
                Some(_) => Err((4815, "Received an invalid column length from the bcp client.")),
            });
            rows.push(row.collect::<Result<_, _>>()?);
        }
        let count = rows.len() as u64;
        super::rules::judge_load(&table, count, &self.options)?;
        let mut state = self.state.lock().unwrap();
        state.catalog.change(&[&table.schema, &table.name], |table| table.loaded += count);
        state.bulks.push(Bulk {
            table: table.full_name(),
            connection: self.number,
            columns: columns.iter().map(|column| column.name.clone()).collect(),
            rows,
            replay: Reply::result(whole[..whole.len() - message.0.len()].to_vec(), count),
        });
        Ok(Reply::count(count))
    }

    fn violation(&mut self, number: u32, message: &str) -> Reply {
        self.state.lock().unwrap().violations.push(number);
        self.session.transactions = 0;
        Reply::error(number, message)
    }
}
