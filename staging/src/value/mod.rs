//! Expressions that carry their T-SQL type, and the operators on them.
//!
//! DataFusion's own operators are used only where they cannot differ from T-SQL's: on operands that already have one
//! type, in forms that cannot overflow. Everything else is a [`kernel`].

pub(crate) mod arithmetic;
pub(crate) mod ciphertext;
pub(crate) mod collation;
pub(crate) mod compare;
pub(crate) mod convert;
pub(crate) mod date_text;
pub(crate) mod instant;
pub(crate) mod kernel;
pub(crate) mod like;
pub(crate) mod number;
pub(crate) mod offset;
pub(crate) mod precedence;

use datafusion::common::{Column, ScalarValue};
use datafusion::logical_expr::{Case, Expr, lit};
use nybble_diagnostics::{Error, Result};
use nybble_tsql::{Length, SqlType};

use self::collation::Label;
use self::date_text::Calendar;
use crate::crypto::scheme::Schemes;
use crate::lineage::Input;
use crate::lineage::provenance::Provenance;

/// A column's name in a plan: its name in the script, and a number that makes it unique.
pub(crate) type Id = String;

pub(crate) fn column(id: &str) -> Expr {
    Expr::Column(Column::new_unqualified(id))
}

/// The columns that say which file and record a row came from.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Origin {
    pub file: Id,
    pub record: Id,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Value {
    pub expr: Expr,
    pub ty: SqlType,
    pub label: Label,
    /// Whether it derives from a value that messages must not show.
    pub sensitive: bool,
    pub provenance: Provenance,
    /// If it is a ciphertext, as it is or in hex digits: how that was made.
    pub schemes: Schemes,
    pub origin: Option<Origin>,
    /// An integer as written in the script counts only its own digits in decimal arithmetic.
    pub written_digits: Option<u8>,
    /// The precision that SQL Server's type for it has, where this one is wider so that a SUM cannot overflow.
    pub precision: Option<u8>,
    /// That of the statement which has it.
    pub calendar: Calendar,
}

impl Value {
    pub fn new(expr: Expr, ty: SqlType) -> Self {
        Self { expr, ty, ..Self::default() }
    }

    /// A value computed from `inputs`, whose collation, sensitivity, provenance and origin it inherits.
    pub fn derived<'a>(expr: Expr, ty: SqlType, inputs: impl IntoIterator<Item = &'a Value>) -> Self {
        let mut value = Self::new(expr, ty);
        for input in inputs {
            value.sensitive |= input.sensitive;
            if input.calendar != Calendar::default() {
                value.calendar = input.calendar;
            }
            value.provenance.absorb(&input.provenance);
            value.origin = value.origin.or_else(|| input.origin.clone());
            if input.ty.is_text() {
                value.label = value.label.meet(input.label);
            }
        }
        value.provenance.note_computed(&value.ty);
        value
    }

    /// Notes that in each row it is one of these values, and so is encrypted as they are.
    pub fn one_of<'a>(mut self, choices: impl IntoIterator<Item = &'a Value>) -> Self {
        for choice in choices {
            self.schemes.absorb(&choice.schemes);
            if self.ty == SqlType::BigInt {
                self.precision =
                    self.precision.max(Some(choice.counted_digits().map_or(0, |(precision, _)| precision)));
            }
        }
        self
    }

    /// Notes that it also depends on these, without holding their values.
    pub fn depending_on(mut self, inputs: impl IntoIterator<Item = Input>) -> Self {
        self.provenance.absorb(&Provenance::of_rows(inputs));
        self
    }

    /// The same kind of value, computed another way.
    pub fn with_expr(&self, expr: Expr) -> Self {
        Self {
            expr,
            ty: self.ty.clone(),
            provenance: self.provenance.clone(),
            schemes: self.schemes.clone(),
            origin: self.origin.clone(),
            written_digits: None,
            ..*self
        }
    }

    pub fn constant_of(value: impl Into<ScalarValue>, ty: SqlType) -> Self {
        Self::new(lit(value.into()), ty)
    }

    pub fn null(ty: SqlType) -> Self {
        Self::new(lit(ScalarValue::try_new_null(&ty.arrow()).unwrap_or(ScalarValue::Null)), ty)
    }

    pub fn int(value: i32) -> Self {
        Self::new(lit(value), SqlType::Int)
    }

    pub fn text(text: &str, unicode: bool) -> Self {
        let length = varying(Some(text.chars().count().max(1) as u64), unicode);
        Self::new(lit(text), SqlType::Text { unicode, length })
    }

    pub fn number(written: &str) -> Result<Self> {
        if written.contains(['e', 'E']) {
            let value = written.parse::<f64>().ok().filter(|value| value.is_finite());
            let value = value.ok_or_else(|| Error::script(format!("{written} is not a valid float")))?;
            return Ok(Self::new(lit(value), SqlType::Float));
        }
        let (whole, fraction) = written.split_once('.').unwrap_or((written, ""));
        let precision = (whole.trim_start_matches('0').len() + fraction.len()).max(1);
        if let Ok(value) = written.parse::<i32>() {
            return Ok(Self { written_digits: Some(precision as u8), ..Self::int(value) });
        }
        if precision > 38 {
            return Err(Error::script("this number has more than 38 digits"));
        }
        let (precision, scale) = (precision as u8, fraction.len() as u8);
        let value = ScalarValue::Decimal128(number::parse_exact(written, scale), precision, scale as i8);
        Ok(Self::new(lit(value), SqlType::Decimal(precision, scale)))
    }

    pub fn constant(&self) -> Option<&ScalarValue> {
        self.expr.as_literal()
    }

    /// The text of an argument that must be known before any row is read.
    pub fn constant_text(&self, what: &str) -> Result<&str> {
        let text = self.constant().and_then(|value| value.try_as_str().flatten()).filter(|_| !self.sensitive);
        text.ok_or_else(|| Error::script(format!("{what} must be a string in quotes")))
    }

    /// The number in an argument that must be known before any row is read.
    pub fn constant_integer(&self, what: &str) -> Result<Option<i64>> {
        match self.clone().convert(&SqlType::BigInt)?.constant() {
            Some(ScalarValue::Int64(value)) => Ok(*value),
            _ => Err(Error::script(format!("{what} must be a whole number or a variable"))),
        }
    }

    /// The text of a constant, unless it is null.
    pub fn as_text(&self) -> Option<&str> {
        self.constant()?.try_as_str()?
    }

    pub fn is_unicode(&self) -> bool {
        matches!(self.ty, SqlType::Text { unicode: true, .. })
    }

    /// This value if it is text, and otherwise its usual text.
    pub fn into_text(self) -> Result<Self> {
        match self.ty {
            SqlType::Text { .. } => Ok(self),
            SqlType::Binary(_) => self.convert(&SqlType::VARCHAR_MAX),
            _ => self.convert(&SqlType::Text { unicode: false, length: Length::Varying(41) }),
        }
    }

    /// The result of the first branch whose condition holds. Later branches are not evaluated for that row.
    pub fn case(branches: Vec<(Value, Value)>, otherwise: Value) -> Result<Self> {
        let (conditions, mut results): (Vec<_>, Vec<_>) = branches.into_iter().unzip();
        results.push(otherwise);
        let results = precedence::unify(results)?;
        let mut exprs: Vec<_> = results.iter().map(|result| Box::new(result.expr.clone())).collect();
        let otherwise = exprs.pop();
        let branches = conditions.iter().map(|condition| Box::new(condition.expr.clone())).zip(exprs).collect();
        let case = Expr::Case(Case::new(None, branches, otherwise));
        let tested = conditions.iter().flat_map(|condition| condition.provenance.inputs());
        Ok(Self::derived(case, results[0].ty.clone(), &results).one_of(&results).depending_on(tested))
    }

    pub fn is_null(&self) -> Self {
        Self::derived(self.expr.clone().is_null(), SqlType::Bit, [self])
    }

    pub fn is_not_null(&self) -> Self {
        Self::derived(self.expr.clone().is_not_null(), SqlType::Bit, [self])
    }
}

/// Room for `size` characters, which past SQL Server's largest size is `max`.
pub(crate) fn varying(size: Option<u64>, unicode: bool) -> Length {
    match size {
        Some(size) if size <= if unicode { 4000 } else { 8000 } => Length::Varying(size.max(1) as u32),
        _ => Length::Max,
    }
}

/// Joins conditions as a balanced tree, so that thousands of them do not nest thousands deep.
pub(crate) fn balanced(mut exprs: Vec<Expr>, join: fn(Expr, Expr) -> Expr) -> Option<Expr> {
    if exprs.len() <= 1 {
        return exprs.pop();
    }
    let right = exprs.split_off(exprs.len() / 2);
    Some(join(balanced(exprs, join)?, balanced(right, join)?))
}
