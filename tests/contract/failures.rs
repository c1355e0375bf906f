//! Writers that meet, and clients, connections and servers that die. A night is then whole or absent, and says which.

use std::process::Child;

use super::Warehouse;
use crate::load::site::{Site, finish};
use crate::support::Scratch;
use crate::support::servers::{COMMIT, Cut, Database, Postgres, Proxy, eventually};

/// An append would show a night that came twice, and a second table one that came in part.
const SECOND_TABLE: &str = "[[publish]]\nfrom = 'stage.s'\nto = 'u'\nkey = 'k'";

const BULK_COPY: &str = "INSERT BULK|FROM STDIN";

/// A site that reaches its server through a proxy, with one night loaded and one waiting.
struct Link {
    site: Site,
    proxy: Proxy,
    sent: u32,
}

impl Link {
    fn to(database: Database) -> Self {
        let (proxy, url) = database.proxy();
        let site = Site::in_folder(Scratch::publishing_to(&url).keeping(database), "archive = 'done'", SECOND_TABLE);
        let mut link = Self { site, proxy, sent: 0 };
        link.send();
        link.site.night("").ok();
        link.send();
        link
    }

    fn send(&mut self) {
        self.sent += 1;
        self.site.send(&format!("S{}", self.sent), &[(1, self.sent)]);
    }

    /// Whether the last night sent is in both tables. Fails unless it is in both once, or in neither.
    #[track_caller]
    fn is_published(&self) -> bool {
        let state = self.site.database().text("SELECT count(*), max(v), (SELECT max(v) FROM u) FROM t");
        let after = |night: u32| format!("{night},{night},{night}");
        assert!(state == after(self.sent) || state == after(self.sent - 1), "night {} left {state}", self.sent);
        state == after(self.sent)
    }

    /// Starts a night, and waits until it has come to the cut.
    fn start(&self, cut: Cut) -> Child {
        self.proxy.arm(cut);
        let mut run = self.site.start_night();
        eventually("the run comes to the cut", || self.proxy.has_fired() || run.try_wait().unwrap().is_some());
        assert!(self.proxy.has_fired(), "{:?}", finish(run));
        run
    }

    #[track_caller]
    fn rerun_finishes_the_night(&self) {
        self.site.night("").ok();
        assert!(self.is_published());
        assert_eq!(self.site.list("inbox"), [""; 0]);
    }
}

fn writers_that_start_together_on_an_empty_warehouse_load_once(on: Warehouse) {
    let site = on.site("", SECOND_TABLE);
    site.send("S1", &[(1, 10)]);
    let mut outcomes = [(); 3].map(|()| site.start_night()).map(|run| finish(run).ok().json()["outcome"].to_string());
    outcomes.sort();
    assert_eq!(outcomes, ["\"nothing_new\"", "\"nothing_new\"", "\"published\""]);
    assert_eq!(site.table(), "1,10");
}

fn a_second_writer_waits_for_the_commit_of_the_first(on: Warehouse) {
    let link = Link::to(on.database().unwrap());
    let first = link.start(Cut::hold(COMMIT));
    link.site.night("--lock-timeout 100ms").fails(1, &["another writer", "--lock-timeout"]);
    let second = link.site.start_night();
    link.proxy.release();
    assert_eq!([first, second].map(|run| finish(run).ok().json()["outcome"].clone()), ["published", "nothing_new"]);
    assert!(link.is_published());
}

fn a_killed_client_leaves_no_lock_and_no_half_night(on: Warehouse) {
    let mut link = Link::to(on.database().unwrap());
    for (pattern, is_committed) in [(BULK_COPY, false), (" t SET ", false), (COMMIT, true)] {
        let mut run = link.start(Cut::hold(pattern));
        run.kill().unwrap();
        run.wait().unwrap();
        link.proxy.release();
        let says = if is_committed { "nothing new" } else { "1 file loaded" };
        link.site.night("").ok().says(&[says]);
        assert!(link.is_published() && link.site.list("inbox").is_empty());
        link.send();
    }
}

fn after_a_cut_at_commit_the_ledger_is_asked(on: Warehouse) {
    let mut link = Link::to(on.database().unwrap());
    for cut in [Cut::before(COMMIT), Cut::after(COMMIT)] {
        let report = finish(link.start(cut)).ok().json();
        assert_eq!((&report["outcome"], &report["run"]), (&"published".into(), &link.sent.into()));
        assert_eq!(report["tables"][0]["inserted"], 1);
        assert!(link.is_published() && link.site.list("inbox").is_empty());
        link.send();
    }
}

/// Until the old session ends, the ledger's silence proves nothing.
fn a_commit_that_is_still_on_its_way_is_waited_for(on: Warehouse) {
    let link = Link::to(on.database().unwrap());
    let run = link.start(Cut::straggle(COMMIT));
    let earlier = link.proxy.sent().len();
    eventually("the run asks for the lock again", || {
        link.proxy.sent()[earlier..].contains(on.either("advisory", "applock"))
    });
    link.proxy.release();
    assert_eq!(finish(run).ok().json()["outcome"], "published");
    assert!(link.is_published());
}

fn a_cut_at_commit_with_no_way_back_is_exit_4(on: Warehouse) {
    std::thread::scope(|scope| {
        for (cut, is_committed) in [(Cut::before(COMMIT), false), (Cut::after(COMMIT), true)] {
            scope.spawn(move || {
                let link = Link::to(on.database().unwrap());
                assert_eq!(finish(link.start(cut.then_refuse())).fails(4, &["again"]).json()["outcome"], "unknown");
                assert_eq!((link.is_published(), link.site.list("inbox").len()), (is_committed, 1));
                link.proxy.allow();
                link.rerun_finishes_the_night();
            });
        }
    });
}

fn a_cut_at_any_request_gets_a_truthful_exit_code(on: Warehouse) {
    let mut link = Link::to(on.database().unwrap());
    let stride = if std::env::var_os("NYBBLE_TEST_SEEDS").is_some() { 1 } else { 5 };
    for at in (0..).step_by(stride) {
        link.proxy.arm(Cut::before("").skipping(at));
        let outcome = link.site.night("");
        let truthful: &[_] = if link.is_published() { &[Some(0), Some(3)] } else { &[Some(1)] };
        assert!(truthful.contains(&outcome.code), "cut at request {at}: {outcome:?}");
        if !link.proxy.has_fired() {
            return assert!(at > 10 && outcome.code == Some(0), "{at} requests: {outcome:?}");
        }
        if outcome.code != Some(0) {
            link.rerun_finishes_the_night();
        }
        link.send();
    }
}

on_every_server!(
    a_second_writer_waits_for_the_commit_of_the_first,
    a_killed_client_leaves_no_lock_and_no_half_night,
    after_a_cut_at_commit_the_ledger_is_asked,
    a_commit_that_is_still_on_its_way_is_waited_for,
    a_cut_at_commit_with_no_way_back_is_exit_4,
    a_cut_at_any_request_gets_a_truthful_exit_code,
);

mod writers {
    use super::writers_that_start_together_on_an_empty_warehouse_load_once;

    on_every_warehouse!(writers_that_start_together_on_an_empty_warehouse_load_once);
}

/// With `synchronous_commit` off, a crash may lose a commit whose files are already archived, unless nybble insists.
#[test]
fn a_killed_postgres_loses_no_night_that_was_reported() {
    let mut server = Postgres::start(&["fsync=on", "synchronous_commit=off", "wal_writer_delay=10s"]);
    let mut link = Link::to(server.database());
    for pattern in [BULK_COPY, COMMIT] {
        let run = link.start(Cut::hold(pattern));
        server.kill();
        server.restart();
        link.proxy.release();
        finish(run).ok();
        server.kill();
        server.restart();
        assert!(link.is_published());
        link.site.night("").ok().says(&["nothing new"]);
        link.send();
    }
}
