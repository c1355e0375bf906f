//! Variables, which last for one batch.

use std::collections::{BTreeSet, HashMap};

use chrono::{DateTime, Local};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::lit;
use nybble_diagnostics::{Error, ErrorKind, Result};
use nybble_tsql::ast::{Expr, Name, Query, QueryBody, SelectItem, Statement, StatementKind};
use nybble_tsql::{Span, SqlType};

use super::Run;
use crate::Stage;
use crate::bind::scope::Context;
use crate::bind::{Binder, Inputs};
use crate::plan::engine::{Engine, evaluate};
use crate::plan::relation::{Node, Relation};
use crate::storage::lineage::Input;
use crate::value::Value;
use crate::value::convert::{Conversion, Mode};
use crate::value::provenance::InputColumn;

const ROW_COUNT: &str = "@@rowcount";

#[derive(Clone, Debug)]
pub(crate) struct Variable {
    /// A constant.
    pub value: Value,
    /// In a validation, whether the real value depends on rows.
    pub is_unknown: bool,
    pub fed_by: BTreeSet<String>,
    /// While it has the value that was passed in: that input.
    pub passed: Option<InputColumn>,
}

impl Variable {
    fn new(value: Value) -> Self {
        Self { value, is_unknown: false, fed_by: BTreeSet::new(), passed: None }
    }

    fn passed(name: &str, value: Value) -> Self {
        let input = InputColumn::new(Input::Run, name);
        Self { passed: Some(input.clone()), ..Self::new(Value { provenance: input.into(), ..value }) }
    }
}

/// What a statement sees of the batch that it is in.
pub(crate) struct Batch<'a> {
    text: &'a str,
    /// By their names in lower case.
    variables: HashMap<String, Variable>,
    /// The text of those that were passed in and have not been declared.
    passed: HashMap<String, String>,
    /// Those that were passed in and have not been read.
    pub(super) unread: BTreeSet<String>,
    /// When the current statement began.
    pub now: DateTime<Local>,
    /// The current statement's MAXRECURSION.
    pub max_recursion: Option<u64>,
}

impl<'a> Batch<'a> {
    pub fn new(text: &'a str, stage: &Stage) -> Self {
        let passed: HashMap<_, _> = stage.variables.clone().into_iter().collect();
        let variable = |name: &str, text: &str| Variable::passed(name, Value::new(lit(text), SqlType::VARCHAR_MAX));
        let variables = passed.iter().map(|(name, text)| (name.clone(), variable(name, text))).collect();
        let mut batch = Self {
            text,
            variables,
            unread: passed.keys().cloned().collect(),
            passed,
            now: Local::now(),
            max_recursion: None,
        };
        // No statement runs after one that failed.
        batch.variables.insert("@@error".to_owned(), Variable::new(Value::int(0)));
        batch.set_row_count(0, false);
        batch
    }

    pub fn text_of(&self, span: Span) -> &'a str {
        self.text.get(span.start..span.end).unwrap_or_default()
    }

    pub fn variable(&self, name: &Name) -> Result<&Variable> {
        self.variables.get(&name.folded()).ok_or_else(|| {
            let error = Error::unknown("variable", &name.value, self.variables.keys()).at(name.span);
            match error.help() {
                None if !name.value.starts_with("@@") => {
                    error.with_help(format!("DECLARE it in this batch, or pass --var {}=VALUE", &name.value[1..]))
                }
                _ => error,
            }
        })
    }

    pub(super) fn set_row_count(&mut self, rows: u64, is_unknown: bool) {
        let count = Value::new(lit(i32::try_from(rows).unwrap_or(i32::MAX)), SqlType::Int).depending_on([Input::Run]);
        self.variables.insert(ROW_COUNT.to_owned(), Variable { is_unknown, ..Variable::new(count) });
    }

    /// A variable exists throughout its batch, whether or not the branch that declares it runs.
    pub(super) fn declare_all_in(&mut self, statement: &Statement) -> Result<()> {
        let StatementKind::Declare(declarations) = &statement.kind else {
            return statement.nested().into_iter().try_for_each(|nested| self.declare_all_in(nested));
        };
        for declaration in declarations {
            let (name, ty) = (&declaration.name, &declaration.data_type);
            let variable = match self.passed.remove(&name.folded()) {
                Some(text) => {
                    let value = passed_value(&text, ty).map_err(|error| error.about(name).at(name.span))?;
                    Variable::passed(&name.folded(), value)
                }
                None if self.variables.contains_key(&name.folded()) => {
                    return Err(Error::script(format!("{name} is declared twice in this batch")).at(name.span));
                }
                None => Variable::new(Value::null(ty.clone())),
            };
            self.variables.insert(name.folded(), variable);
        }
        Ok(())
    }
}

/// Text from the command line in a variable's declared type. Nothing of it may be cut off.
fn passed_value(text: &str, ty: &SqlType) -> Result<Value> {
    let conversion = Conversion::new(&SqlType::VARCHAR_MAX, ty, None, Mode::Load)?;
    let array = conversion
        .apply(&ScalarValue::from(text).to_array()?)
        .map_err(|fault| Error::script(fault.report(false, None)))?;
    Ok(Value::new(lit(ScalarValue::try_from_array(&array, 0)?), ty.clone()))
}

impl Run<'_> {
    /// The value of an expression that is outside any query.
    pub(super) async fn evaluate(
        &mut self,
        bind: impl FnOnce(&mut Binder, &mut Context) -> Result<Value>,
    ) -> Result<Variable> {
        let (mut binder, mut cx) = (self.binder(), Context::empty());
        let value = bind(&mut binder, &mut cx)?;
        let inputs = binder.inputs;
        Ok(self.last_row(cx.relation, vec![value], inputs).await?.0.remove(0))
    }

    /// The values in the relation's last row, or nulls, and how many rows it has. A validation finds out what it can.
    async fn last_row(
        &mut self,
        relation: Relation,
        values: Vec<Value>,
        inputs: Inputs,
    ) -> Result<(Vec<Variable>, u64)> {
        let is_validation = self.stage.engine.validating;
        let mut is_unknown = is_validation && inputs.needs_rows;
        let engine = Engine { validating: is_unknown, ..self.stage.engine.clone() };
        let exprs: Vec<_> = values.iter().map(|value| value.expr.clone()).collect();
        let rows_from = relation.branches().inputs();
        let found = async {
            if matches!(*relation.node, Node::Unit) && !is_unknown {
                return Ok((exprs.iter().map(|expr| evaluate(expr, 1)).collect::<Result<_>>()?, 1));
            }
            let chunks = engine.rows(relation, exprs).await?;
            Ok::<_, Error>((chunks.0.last().map_or(Ok(Vec::new()), |chunk| chunk.arrays())?, chunks.rows()))
        };
        let (arrays, rows) = match found.await {
            // The real run may not come this way.
            Err(error) if is_validation && error.kind() == ErrorKind::Data => {
                is_unknown = true;
                (Vec::new(), 0)
            }
            found => found?,
        };
        let fed_by = self.consume(inputs).fed_by;
        let variable = |(at, value): (usize, Value)| {
            let constant =
                arrays.get(at).map(|array| ScalarValue::try_from_array(array, array.len() - 1)).transpose()?;
            let expr = constant.map_or(Value::null(value.ty.clone()).expr, lit);
            let Value { ty, sensitive, provenance, schemes, .. } = value.depending_on(rows_from.clone());
            let value = Value { sensitive, provenance, schemes, ..Value::new(expr, ty) };
            Ok(Variable { value, is_unknown, fed_by: fed_by.clone(), passed: None })
        };
        Ok((values.into_iter().enumerate().map(variable).collect::<Result<_>>()?, rows))
    }

    fn assign(&mut self, name: &Name, mut variable: Variable) -> Result<()> {
        if self.batch.unread.contains(&name.folded()) {
            let error = Error::script(format!(
                "this would overwrite the value that --var gives {name}, which nothing has read"
            ));
            return Err(error
                .with_help(format!("give it its default in the DECLARE, or put IF {name} IS NULL before this"))
                .at(name.span));
        }
        if let Some(old) = self.batch.variables.get(&name.folded()).filter(|_| self.is_in_doubt) {
            variable.is_unknown = true;
            variable.fed_by.extend(old.fed_by.iter().cloned());
            variable.value.provenance.absorb(&old.value.provenance);
        }
        self.batch.variables.insert(name.folded(), variable);
        Ok(())
    }

    pub(super) async fn set_variable(&mut self, name: &Name, value: &Expr) -> Result<()> {
        let ty = self.batch.variable(name)?.value.ty.clone();
        let variable = self.evaluate(|binder, cx| binder.value(value, cx)?.convert(&ty)).await?;
        self.assign(name, variable)?;
        self.batch.set_row_count(1, false);
        Ok(())
    }

    /// With no rows the variables stay as they are, and with several they take the last.
    pub(super) async fn select_variables(&mut self, names: &[Name], query: &Query) -> Result<()> {
        let mut binder = self.binder();
        let selection = binder.query(query, None)?;
        let convert = |(value, name): (Value, &Name)| value.convert(&self.batch.variable(name)?.value.ty);
        let values = selection.values().into_iter().zip(names).map(convert).collect::<Result<Vec<_>>>()?;
        let inputs = binder.inputs;

        // SQL Server assigns as it goes, column by column and row by row.
        let end = match &query.body {
            QueryBody::Select(select) => match select.items.last() {
                Some(SelectItem::Value { value, .. }) => value.span.end,
                _ => 0,
            },
            _ => return Err(Error::script("a SELECT that sets variables cannot have UNION, EXCEPT or INTERSECT")),
        };
        let in_list = inputs.variables.iter().filter(|read| (names[0].span.start..end).contains(&read.span.start));
        let own: Vec<_> = in_list
            .filter_map(|read| Some((read.clone(), names.iter().position(|name| name.folded() == read.folded())?)))
            .collect();
        let follows =
            |(read, at): &&(Name, usize)| names.get(at + 1).is_some_and(|next| read.span.start > next.span.start);
        if let Some((read, _)) = own.iter().find(follows) {
            return Err(Error::script(format!("{read} is set and then read in one SELECT"))
                .with_help("use two statements")
                .at(read.span));
        }
        let (variables, rows) = self.last_row(selection.relation, values, inputs).await?;
        if let Some((read, _)) = own.first().filter(|_| rows > 1) {
            return Err(Error::script(format!("gathering rows into {read} is not supported"))
                .with_help("use SUM or STRING_AGG")
                .at(read.span));
        }
        self.batch.set_row_count(rows, variables[0].is_unknown);
        for (name, variable) in names.iter().zip(variables).filter(|(_, variable)| rows > 0 || variable.is_unknown) {
            self.assign(name, variable)?;
        }
        Ok(())
    }
}
