use super::*;

fn connections() -> Vec<Connection> {
    [("a", false), ("b", false), ("busy", true)].map(|(name, spare)| Connection { name: name.into(), spare }).into()
}

fn shown(items: &[impl ToString]) -> String {
    items.iter().map(ToString::to_string).collect::<Vec<_>>().join(" ")
}

/// The copies, the tables of the stored joins, and what stays live.
fn parts(query: &str) -> [String; 3] {
    let Split { copies, joins, live, query } = split(query, &connections()).unwrap();
    assert_eq!(reads(&query, &connections()).unwrap().sources, live, "{query}");
    [shown(&copies), shown(&joins.iter().map(|join| shown(&join.tables)).collect::<Vec<_>>()), shown(&live)]
}

#[test]
fn a_script_reads_its_tables_wherever_they_stand_but_no_cte() {
    let script = "WITH c AS (SELECT * FROM d), d AS (SELECT * FROM c, A.x) SELECT (SELECT 1 FROM b.s.y) FROM d, stage.s, #t, a.X
                  IF EXISTS (SELECT 1 FROM fin.c) UPDATE s SET v = 1 FROM stage.s s WHERE k IN (SELECT k FROM c JOIN a.z ON 1 = 1)";
    let Reads { sources, warehouse } = reads(script, &connections()).unwrap();
    assert_eq!([shown(&sources), shown(&warehouse)], ["a.x b.s.y a.z", "dbo.d fin.c dbo.c"]);
}

#[test]
fn a_copy_takes_its_tables_place_and_name() {
    let to_copies = |query| redirect(query, &connections(), |source| source.table != "live").unwrap();
    assert_eq!(
        to_copies("SELECT x.k, a.x.v, 'a.x' FROM a.x WITH (NOLOCK), b.[y]]] q, a.live -- a.x"),
        "SELECT x.k, [x].v, 'a.x' FROM dbo.[a__x] AS [x] WITH (NOLOCK), dbo.[b__y]]] q, a.live -- a.x"
    );
    assert_eq!(
        to_copies("SELECT a.t.* FROM a.t JOIN b.t ON a.t.k = b.t.k"),
        "SELECT [a__t].* FROM dbo.[a__t] AS [a__t] JOIN dbo.[b__t] AS [b__t] ON [a__t].k = [b__t].k"
    );
}

#[test]
fn one_source_does_a_whole_query_unless_it_is_spared_a_join() {
    assert_eq!(parts("SELECT * FROM a.x, a.y WHERE k IN (SELECT k FROM a.x)"), ["", "", "a.x a.y"]);
    assert_eq!(parts("SELECT * FROM busy.x"), ["", "", "busy.x"]);
    assert_eq!(parts("SELECT * FROM busy.x JOIN busy.y ON x.k = y.k"), ["busy.x busy.y", "", ""]);
    assert_eq!(parts("SELECT * FROM a.x JOIN sales ON x.k = sales.k"), ["a.x", "", ""]);
}

#[test]
fn a_join_within_a_source_is_stored_if_the_text_says_which_columns_are_wanted() {
    let around = |items: &str, on: &str| {
        parts(&format!("SELECT {items} FROM a.x LEFT JOIN a.y ON {on} JOIN b.z ON z.k = x.k ORDER BY n"))
    };
    for on in ["x.k = y.k", "(x.k = y.k)", "x.k = y.k AND (y.v IN (1, 2) OR x.v = (3))"] {
        assert_eq!(around("y.v AS n, z.*", on), ["b.z", "a.x a.y", ""], "{on}");
    }
    for (items, on) in
        [("*", "x.k = y.k"), ("x.*, 1 n", "x.k = y.k"), ("v n", "x.k = y.k"), ("1 n", "x.k IN (SELECT 1)")]
    {
        assert_eq!(around(items, on), ["b.z", "", "a.x a.y"], "{items}");
    }
    assert_eq!(parts("SELECT x.k FROM a.x, a.y, b.z WHERE x.k = y.k"), ["a.x a.y b.z", "", ""]);

    let name = |query: &str| split(query, &connections()).unwrap().joins.remove(0).name;
    let first = name("SELECT x.v, y.w FROM a.x JOIN a.y ON x.k = y.k, b.z");
    assert!(first.starts_with("a__x__y__"), "{first}");
    assert_eq!(name("select Y.W + X.V from sales, a.x join a.y on x.k=y.k"), first);
    assert_ne!(name("SELECT x.v, y.w FROM a.x LEFT JOIN a.y ON x.k = y.k, b.z"), first);
}
