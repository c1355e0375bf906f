//! The tables that nybble makes, and so may alter: they take new columns and wider types, and nothing else.

use datafusion::arrow::datatypes::{DataType, Field, Fields};
use nybble_diagnostics::{Error, Result};
use nybble_drivers::column::Column;
use nybble_drivers::connection::Server;
use nybble_tsql::{COLLATION_KEY, SqlType, type_name};
use nybble_warehouse::publish::input::Input;
use nybble_warehouse::publish::shape;
use nybble_warehouse::{Mode, Publish};

use super::ORIGIN_COLUMN;
use super::feed::Size;
use super::syntax::{Aliased, PublishDialect, list};
use super::target::Target;

/// The lengths that text of no declared length gets on SQL Server. Past the last it is unbounded.
const LENGTHS: [u32; 2] = [255, 2000];
/// The bytes that SQL Server's clustered index holds, and the most that a part of fixed size takes of them.
const KEY_BYTES: u32 = 900;
const FIXED_BYTES: u32 = 17;

fn checked_name(dialect: PublishDialect, name: &str) -> Result<()> {
    if dialect.holds_name(name) {
        return Ok(());
    }
    Err(Error::usage(format!("the name {name} is too long for the server")).with_help("rename it"))
}

pub(super) fn column_of_type(
    server: &dyn Server,
    name: &str,
    data_type: &DataType,
    length: Option<u32>,
) -> Result<Column> {
    checked_name(PublishDialect::from(server.dialect()), name)?;
    server.column_for(name, data_type, length).ok_or_else(|| {
        Error::usage(format!("column {name} has the type {}, which the server cannot store", type_name(data_type)))
            .with_help("cast it in a step; for a list, read it with occurs = \"columns\" or into a child table")
    })
}

/// The column that nybble would make for the rows' values at `place`.
pub(super) fn column(server: &dyn Server, input: &Input, size: &Size, place: usize) -> Result<Column> {
    let (dialect, schema, field) =
        (PublishDialect::from(server.dialect()), input.publish.rows.schema(), &input.shape.fields[place]);
    let (offered, longest) = (input.supplier[place].map(|at| schema.field(at)), size.longest(input, place));
    let mut key = input.key.clone();
    key.extend(input.validity.map(|[from, _]| from));
    let length = match offered.and_then(|field| SqlType::of_field(field).length()?.limit()) {
        Some(declared) => Some(declared),
        None if key.contains(&place) => {
            let is_sized = |place: &&usize| matches!(input.data_type(**place), DataType::Utf8 | DataType::Binary);
            let sized = key.iter().filter(is_sized).count() as u32;
            let share = KEY_BYTES.saturating_sub(FIXED_BYTES * (key.len() as u32 - sized)) / 2 / sized.max(1);
            Some(share.min(LENGTHS[0]).max(longest))
        }
        None => LENGTHS.into_iter().find(|length| longest <= *length),
    };
    let data_type = if field.data_type().is_null() { &DataType::Int32 } else { field.data_type() };
    let length = length.filter(|_| dialect == PublishDialect::SqlServer);
    let mut column = column_of_type(server, &dialect.new_name(field.name()), data_type, length)?;
    if column.is_text() && dialect == PublishDialect::SqlServer {
        // Under the database's collation two keys might be one, unlike on the other warehouses.
        let for_key = key.contains(&place).then(|| dialect.binary_collation().to_owned());
        column.collation = offered.and_then(|field| field.metadata().get(COLLATION_KEY).cloned()).or(for_key);
    }
    Ok(Column { nullable: !key.contains(&place), ..column })
}

pub(super) fn origin_column(server: &dyn Server) -> Result<Column> {
    column_of_type(server, ORIGIN_COLUMN, &DataType::Int64, None)
}

pub(super) fn primary_key<'c>(dialect: PublishDialect, columns: impl IntoIterator<Item = &'c Column>) -> String {
    format!("PRIMARY KEY ({})", list(columns.into_iter().map(|column| dialect.name(&column.name))))
}

pub(super) fn new_table(
    server: &dyn Server,
    publish: &Publish,
    size: &Size,
    (schema, table): (&str, &str),
) -> Result<Target> {
    let (dialect, input) = (PublishDialect::from(server.dialect()), Input::bind(publish, None)?);
    [schema, table].into_iter().try_for_each(|name| checked_name(dialect, name))?;
    let columns = (0..input.shape.fields.len()).map(|place| column(server, &input, size, place));
    let mut target = Target {
        schema: schema.to_owned(),
        table: Aliased::ordinary(dialect.table(schema, table)),
        columns: columns.collect::<Result<_>>()?,
        key_is_unique: true,
        notes: input.shape.notes.clone(),
        ..Target::default()
    };
    target.has_origin = publish.traces_origin && publish.mode == Mode::Append;
    let mut columns = target.columns.clone();
    columns.extend(target.has_origin.then(|| origin_column(server)).transpose()?);
    let key = input.key.iter().copied().chain(input.validity.map(|[from, _]| from)).map(|place| &columns[place]);
    let constraint = (!input.key.is_empty()).then(|| primary_key(dialect, key));
    target.alterations.push(dialect.create_table(&target.table.name, &columns, constraint));
    if dialect == PublishDialect::Postgres && input.key.is_empty() {
        // Without a key, a subscriber needs the whole row to find one that is deleted.
        target.alterations.push(format!("ALTER TABLE {} REPLICA IDENTITY FULL", target.table.name));
    }
    Ok(target)
}

/// Adds to `target` the alterations that the rows call for.
pub(super) fn evolve(server: &dyn Server, input: &Input, size: &Size, target: &mut Target) -> Result<()> {
    let (dialect, to) = (PublishDialect::from(server.dialect()), &input.publish.to);
    let field = |column: &Column| Field::new(&column.name, column.data_type.clone().unwrap_or(DataType::Null), true);
    let existing: Fields = target.columns.iter().map(field).collect();
    let is_typed = |place: &usize| !input.data_type(*place).is_null();
    let wanted = input.written().filter(is_typed).map(|place| Ok((place, column(server, input, size, place)?)));
    let wanted = wanted.collect::<Result<Vec<_>>>()?;
    let shape =
        shape::evolve(to, Some(&existing), &wanted.iter().map(|(_, column)| field(column)).collect::<Vec<_>>())?;
    target.notes = shape.notes;
    for (place, new) in wanted {
        let Some(old) = target.columns.get(place) else {
            let added = Column { nullable: true, ..new };
            target.alterations.push(dialect.add_column(&target.table.name, &added));
            target.columns.push(added);
            continue;
        };
        let wide = shape.fields[place].data_type();
        let new = if old.data_type.as_ref().is_some_and(|old| old != wide) {
            column_of_type(server, &old.name, wide, None)?
        } else if old
            .limit()
            .is_some_and(|limit| size.longest(input, place) > limit && new.limit().is_none_or(|new| new > limit))
        {
            target.notes.push(format!("{to}.{} widens from {} to {}", old.name, old.declared, new.declared));
            new
        } else {
            continue;
        };
        // A column that was made without a collation keeps the database's.
        let unstated = Column { collation: old.collation.clone().filter(|_| new.collation.is_some()), ..old.clone() };
        target.alterations.push(dialect.alter_column(&target.table.name, &unstated, &new));
        target.columns[place] =
            Column { declared: new.declared, data_type: new.data_type, length: new.length, ..old.clone() };
    }
    if input.publish.traces_origin
        && input.publish.mode == Mode::Append
        && !std::mem::replace(&mut target.has_origin, true)
    {
        target.alterations.push(dialect.add_column(&target.table.name, &origin_column(server)?));
    }
    Ok(())
}
