//! Functions over whole arrays, wrapped so that DataFusion can call them.

use std::fmt;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, new_empty_array, new_null_array};
use datafusion::arrow::buffer::NullBuffer;
use datafusion::arrow::datatypes::DataType;
use datafusion::arrow::util::display::array_value_to_string;
use datafusion::common::ScalarValue;
use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility, lit,
};
use nybble_tsql::SqlType;

use super::{Value, column};
use crate::fault::Fault;

pub(crate) type Computed = Result<ArrayRef, Fault>;
type Compute = dyn Fn(&[ArrayRef]) -> Computed + Send + Sync;

/// How to call a function. Its name must hold every setting that the function captures: DataFusion takes calls with
/// equal names, types and arguments for one.
pub(crate) struct Kernel {
    name: String,
    volatility: Volatility,
    is_partial: bool,
    names_origin: bool,
}

impl Kernel {
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), volatility: Volatility::Immutable, is_partial: false, names_origin: false }
    }

    /// Gives another result at each call.
    pub fn volatile(self) -> Self {
        Self { volatility: Volatility::Volatile, ..self }
    }

    /// Fails on input that scripts rule out with a condition before it, such as a divisor of zero.
    pub fn partial(self, is_partial: bool) -> Self {
        Self { is_partial, ..self }
    }

    /// Fails on bad input often enough that the input's file and record are worth carrying along.
    pub fn naming_origin(self) -> Self {
        Self { is_partial: true, names_origin: true, ..self }
    }

    /// Calls `compute` on at least one argument. A call on constants is made at once.
    pub fn call(
        self,
        arguments: Vec<Value>,
        ty: SqlType,
        compute: impl Fn(&[ArrayRef]) -> Computed + Send + Sync + 'static,
    ) -> Value {
        let mut result = Value::derived(lit(ScalarValue::Null), ty, &arguments);
        if self.volatility == Volatility::Immutable
            && let Some(constants) = arguments.iter().map(|a| a.constant()?.to_array().ok()).collect::<Option<Vec<_>>>()
            // A failure is left for later, when a row may never reach it.
            && let Some(constant) = compute(&constants).ok().and_then(|a| ScalarValue::try_from_array(&a, 0).ok())
        {
            result.expr = lit(constant);
            return result;
        }
        let function = Function {
            identity: Identity {
                name: self.name,
                argument_types: arguments.iter().map(|argument| argument.ty.clone()).collect(),
                result_type: result.ty.clone(),
                sensitive: result.sensitive,
            },
            signature: Signature::variadic_any(self.volatility),
            is_partial: self.is_partial,
            compute: Box::new(compute),
        };
        let origin = result.origin.iter().filter(|_| self.names_origin);
        let origin = origin.flat_map(|origin| [column(&origin.file), column(&origin.record)]);
        result.expr = ScalarUDF::from(function).call(arguments.into_iter().map(|a| a.expr).chain(origin).collect());
        result
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Identity {
    name: String,
    argument_types: Vec<SqlType>,
    result_type: SqlType,
    sensitive: bool,
}

struct Function {
    identity: Identity,
    signature: Signature,
    is_partial: bool,
    compute: Box<Compute>,
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.identity.fmt(f)
    }
}

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        self.identity == other.identity
    }
}

impl Eq for Function {}

impl Hash for Function {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity.hash(state);
    }
}

impl ScalarUDFImpl for Function {
    fn name(&self) -> &str {
        &self.identity.name
    }

    /// Different calls must have different names, but spelling out deep arguments at every level is very slow.
    fn schema_name(&self, arguments: &[Expr]) -> datafusion::error::Result<String> {
        Ok(format!(
            "{} {:x}",
            self.identity.name,
            BuildHasherDefault::<DefaultHasher>::default().hash_one((&self.identity, arguments))
        ))
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> datafusion::error::Result<DataType> {
        Ok(self.identity.result_type.arrow())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> datafusion::error::Result<ColumnarValue> {
        if call.number_rows == 0 {
            return Ok(ColumnarValue::Array(new_empty_array(call.return_field.data_type())));
        }
        let arrays = call.args.into_iter().map(|a| a.into_array(call.number_rows)).collect::<Result<Vec<_>, _>>()?;
        let (arguments, origin) = arrays.split_at(self.identity.argument_types.len());
        (self.compute)(arguments).map(ColumnarValue::Array).map_err(|fault| {
            let origin = describe_origin(origin, fault.row);
            fault.report(self.identity.sensitive, origin).into()
        })
    }
}

/// Whether the expression calls a [`Kernel::partial`] function.
pub(crate) fn is_partial(expr: &Expr) -> bool {
    let calls = |expr: &Expr| match expr {
        Expr::ScalarFunction(call) => call.func.inner().downcast_ref::<Function>().is_some_and(|f| f.is_partial),
        _ => false,
    };
    expr.exists(|expr| Ok(calls(expr))).unwrap_or(false)
}

/// The one argument of a call that is no constant, if the call is null where that is.
pub(crate) fn strict_argument(expr: &Expr) -> Option<&Expr> {
    let Expr::ScalarFunction(call) = expr else { return None };
    let function = call.func.inner().downcast_ref::<Function>()?;
    let arguments = call.args.iter().zip(&function.identity.argument_types);
    let mut variable = arguments.clone().map(|(argument, _)| argument).filter(|it| it.as_literal().is_none());
    let only = variable.next().filter(|_| variable.next().is_none())?;
    let array = |(argument, ty): (&Expr, &SqlType)| match argument.as_literal() {
        Some(constant) => constant.to_array().ok(),
        None => Some(new_null_array(&ty.arrow(), 1)),
    };
    let result = (function.compute)(&arguments.map(array).collect::<Option<Vec<_>>>()?).ok()?;
    result.is_null(0).then_some(only)
}

/// A column's expression, marked if it can fail so that DataFusion computes it just where it stands. A later filter on
/// the column would otherwise take it below the filters and joins that guard it.
pub(crate) fn pinned(expr: &Expr) -> Expr {
    if !is_partial(expr) {
        return expr.clone();
    }
    ScalarUDF::from(Pinned(Signature::any(1, Volatility::Volatile))).call(vec![expr.clone()])
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Pinned(Signature);

impl ScalarUDFImpl for Pinned {
    fn name(&self) -> &str {
        "pinned"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, arguments: &[DataType]) -> datafusion::error::Result<DataType> {
        Ok(arguments[0].clone())
    }

    fn invoke_with_args(&self, mut call: ScalarFunctionArgs) -> datafusion::error::Result<ColumnarValue> {
        Ok(call.args.remove(0))
    }
}

/// The file and record of `row`, given the two columns that hold them.
pub(crate) fn describe_origin(origin: &[ArrayRef], row: usize) -> Option<String> {
    let [file, record] = origin else { return None };
    let cell = |array: &ArrayRef| array_value_to_string(array, row).ok().filter(|_| array.is_valid(row));
    Some(format!("file {}, record {}", cell(file)?, cell(record)?))
}

/// A value as a message shows it.
pub(crate) fn show(array: &ArrayRef, row: usize) -> String {
    const LONGEST: usize = 100;
    let text = array_value_to_string(array, row).unwrap_or_default();
    let cut = if text.chars().count() > LONGEST { "..." } else { "" };
    let text: String = text.chars().take(LONGEST).collect();
    match array.data_type() {
        _ if array.is_null(row) => "NULL".to_owned(),
        DataType::Utf8 => format!("'{text}{cut}'"),
        DataType::Binary => format!("0x{text}{cut}"),
        _ => text,
    }
}

/// `compute` for each row. A row with a null argument is null.
pub(crate) fn each_row<V>(
    arguments: &[ArrayRef],
    mut compute: impl FnMut(usize) -> Result<Option<V>, Fault>,
) -> Result<Vec<Option<V>>, Fault> {
    let nulls = arguments.iter().fold(None, |nulls, array| NullBuffer::union(nulls.as_ref(), array.nulls()));
    let mut results = Vec::with_capacity(arguments[0].len());
    for row in 0..arguments[0].len() {
        let is_null = nulls.as_ref().is_some_and(|nulls| nulls.is_null(row));
        results.push(if is_null { None } else { compute(row).map_err(|fault| fault.in_row(row))? });
    }
    Ok(results)
}

/// [`each_row`], gathered into an array of type `A`.
pub(crate) fn rows_into<A: Array + FromIterator<Option<V>> + 'static, V>(
    arguments: &[ArrayRef],
    compute: impl FnMut(usize) -> Result<Option<V>, Fault>,
) -> Computed {
    Ok(Arc::new(each_row(arguments, compute)?.into_iter().collect::<A>()))
}

/// The text in a row of a text array.
pub(crate) fn text_at(array: &ArrayRef, row: usize) -> &str {
    array.as_string::<i32>().value(row)
}

/// The bytes in a row of a binary array, or the UTF-8 in a row of a text array.
pub(crate) fn bytes_at(array: &ArrayRef, row: usize) -> &[u8] {
    match array.as_binary_opt::<i32>() {
        Some(binary) => binary.value(row),
        None => text_at(array, row).as_bytes(),
    }
}
