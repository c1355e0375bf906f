//! A table's rows in the shape of their copybook, as other readers give them.

use std::sync::Arc;

use arrow_array::builder::StringBuilder;
use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, ListArray, RecordBatch, RecordBatchOptions, StringArray, StructArray};
use arrow_buffer::{BooleanBuffer, NullBuffer};
use arrow_schema::{Field, Fields, Schema};
use nybble_diagnostics::Result;
use serde::Deserialize;

use super::Decoder;
use crate::copybook::{Copybook, ItemId, ROOT};
use crate::plan::{Column, Plan, Source};
use crate::value::Codec;

/// How rows differ from those that a [`Decoder`] gives. Start from [`Default`] and set fields.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Shape {
    /// Each named group is a struct. An alternative that has no value is null.
    pub structs: bool,
    /// So is a copybook's only 01 level.
    pub keeps_root: bool,
    /// Names are in capitals.
    pub capitals: bool,
    /// Text loses the spaces that start it.
    pub trims_start: bool,
    /// Text keeps the spaces that fill its field.
    pub keeps_padding: bool,
}

/// Gives one table's batches a [`Shape`].
#[derive(Clone)]
pub struct Reshaper {
    members: Vec<Member>,
    shape: Shape,
}

#[derive(Clone)]
struct Member {
    name: String,
    content: Content,
}

#[derive(Clone)]
enum Content {
    /// A column of the rows, or of a list's structs.
    Column(usize, Values),
    Group {
        item: ItemId,
        is_alternative: bool,
        members: Vec<Member>,
    },
}

#[derive(Clone)]
enum Values {
    Plain,
    /// The characters that fill its field.
    Text(usize),
    List(Box<Values>),
    Struct(Vec<Member>),
}

impl Decoder {
    /// For one of the [`tables`](Self::tables), by index.
    pub fn reshaper(&self, table: usize, shape: Shape) -> Option<Reshaper> {
        let output = self.outputs.iter().find(|output| output.table == Some(table))?;
        let builder = Builder { copybook: &self.layout.copybook, plan: &self.layout.plans[output.plan], shape };
        let own = &builder.plan.frames[output.frame].columns;
        let mut members = Vec::new();
        for (index, field) in output.schema.fields().iter().enumerate() {
            match own.iter().find(|column| column.name == *field.name()) {
                Some(column) => builder.add(&mut members, output.frame, (index, column)),
                // It is a parent's.
                None => {
                    let length = self.length_of(table, field.name());
                    let content = Content::Column(index, length.map_or(Values::Plain, Values::Text));
                    members.push(Member { name: builder.cased(field.name()), content });
                }
            }
        }
        Some(Reshaper { members, shape })
    }
}

struct Builder<'a> {
    copybook: &'a Copybook,
    plan: &'a Plan,
    shape: Shape,
}

impl Builder<'_> {
    fn cased(&self, name: &str) -> String {
        if self.shape.capitals { name.to_uppercase() } else { name.to_owned() }
    }

    fn name_of(&self, item: ItemId) -> Option<String> {
        self.copybook.items[item].name.as_deref().map(|name| self.cased(&crate::options::column_name(name)))
    }

    /// The groups that become structs between a frame and an item of it, outermost first.
    fn groups(&self, frame: usize, item: ItemId) -> Vec<ItemId> {
        let items = &self.copybook.items;
        let has_one_root = items[ROOT].children.iter().filter(|&&id| items[id].level != 66).count() == 1;
        let is_root =
            |id: ItemId| items[id].parent == Some(ROOT) && (has_one_root || id == self.plan.frames[frame].item);
        let is_in_frame = |&id: &ItemId| id != ROOT && items[id].occurs.is_none();
        let is_struct = |&id: &ItemId| items[id].name.is_some() && (self.shape.keeps_root || !is_root(id));
        let above = self.copybook.lineage(item).skip(1).take_while(is_in_frame).filter(is_struct);
        let mut groups: Vec<_> = above.filter(|_| self.shape.structs).collect();
        groups.reverse();
        groups
    }

    fn add(&self, mut members: &mut Vec<Member>, frame: usize, (index, column): (usize, &Column)) {
        for group in self.groups(frame, column.item) {
            let is_it = |member: &Member| matches!(member.content, Content::Group { item, .. } if item == group);
            let at = members.iter().position(is_it).unwrap_or_else(|| {
                let parent = self.copybook.items[group].parent.unwrap_or(ROOT);
                let is_alternative = self.copybook.sets(parent).any(|set| set.len() > 1 && set.contains(&group));
                let content = Content::Group { item: group, is_alternative, members: Vec::new() };
                push(members, self.name_of(group).unwrap_or_default(), content)
            });
            let Content::Group { members: inner, .. } = &mut members[at].content else { unreachable!("it is a group") };
            members = inner;
        }
        // In its own struct, a field needs no other name than its own.
        let is_plain = self.shape.structs && column.name == column.original_name;
        let name = self.name_of(column.item).filter(|_| is_plain).unwrap_or_else(|| self.cased(&column.name));
        push(members, name, Content::Column(index, self.values(column)));
    }

    fn values(&self, column: &Column) -> Values {
        match column.source {
            Source::Field(field) => match &self.plan.fields[field].codec {
                Codec::Text(text) if text.counted => Values::Text(0),
                Codec::Text(text) => Values::Text(text.capacity(self.plan.fields[field].width)),
                _ => Values::Plain,
            },
            Source::List(frame) if self.plan.frames[frame].is_elementary => {
                Values::List(Box::new(self.values(&self.plan.frames[frame].columns[0])))
            }
            Source::List(frame) => {
                let mut members = Vec::new();
                self.plan.frames[frame].columns.iter().enumerate().for_each(|own| self.add(&mut members, frame, own));
                Values::List(Box::new(Values::Struct(members)))
            }
        }
    }
}

/// Adds a member under a name that no other has, and returns its index.
fn push(members: &mut Vec<Member>, name: String, content: Content) -> usize {
    let numbered = (1..).map(|number| if number == 1 { name.clone() } else { format!("{name}_{number}") });
    let mut free = numbered.filter(|name| members.iter().all(|other| other.name != *name));
    let name = free.next().unwrap_or_default();
    members.push(Member { name, content });
    members.len() - 1
}

impl Reshaper {
    /// Only text that changes is copied. An empty batch gives the schema.
    pub fn apply(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let (fields, columns) = self.members(&self.members, batch.columns(), batch.num_rows())?;
        let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
        Ok(RecordBatch::try_new_with_options(Arc::new(Schema::new(fields)), columns, &options)?)
    }

    fn members(&self, members: &[Member], columns: &[ArrayRef], rows: usize) -> Result<(Fields, Vec<ArrayRef>)> {
        let array = |member: &Member| match &member.content {
            Content::Column(index, values) => self.values(values, &columns[*index]),
            Content::Group { is_alternative, members, .. } => {
                let (fields, arrays) = self.members(members, columns, rows)?;
                let nulls = is_alternative.then(|| NullBuffer::new(has_value(&arrays, rows)));
                Ok(Arc::new(StructArray::try_new(fields, arrays, nulls)?) as ArrayRef)
            }
        };
        let arrays = members.iter().map(array).collect::<Result<Vec<_>>>()?;
        let field = |(member, array): (&Member, &ArrayRef)| Field::new(&member.name, array.data_type().clone(), true);
        Ok((members.iter().zip(&arrays).map(field).collect(), arrays))
    }

    fn values(&self, values: &Values, array: &ArrayRef) -> Result<ArrayRef> {
        Ok(match values {
            Values::Plain => Arc::clone(array),
            Values::Text(length) => match array.as_string_opt().and_then(|texts| self.texts(texts, *length)) {
                Some(changed) => Arc::new(changed),
                None => Arc::clone(array),
            },
            Values::List(elements) => {
                let list = array.as_list::<i32>();
                let elements = self.values(elements, list.values())?;
                let field = Arc::new(Field::new_list_field(elements.data_type().clone(), true));
                Arc::new(ListArray::try_new(field, list.offsets().clone(), elements, list.nulls().cloned())?)
            }
            Values::Struct(members) => {
                let (fields, arrays) = self.members(members, array.as_struct().columns(), array.len())?;
                Arc::new(StructArray::try_new(fields, arrays, array.nulls().cloned())?)
            }
        })
    }

    /// `None` if they stay as they are.
    fn texts(&self, texts: &StringArray, length: usize) -> Option<StringArray> {
        let Shape { trims_start, keeps_padding, .. } = self.shape;
        if !(keeps_padding || (trims_start && texts.iter().flatten().any(|text| text.starts_with(' ')))) {
            return None;
        }
        let mut changed = StringBuilder::with_capacity(texts.len(), texts.value_data().len());
        let mut whole = String::new();
        for text in texts {
            changed.append_option(text.map(|text| {
                whole.clear();
                whole.push_str(text);
                if keeps_padding {
                    whole.extend(std::iter::repeat_n(' ', length.saturating_sub(text.chars().count())));
                }
                if trims_start { whole.trim_start_matches(' ') } else { &whole }
            }));
        }
        Some(changed.finish())
    }
}

/// The rows in which any of the arrays, or of the arrays in its structs, is not null.
fn has_value(arrays: &[ArrayRef], rows: usize) -> BooleanBuffer {
    let own = |array: &ArrayRef| match (array.as_struct_opt(), array.nulls()) {
        (Some(group), _) => has_value(group.columns(), rows),
        (None, Some(nulls)) => nulls.inner().clone(),
        (None, None) => BooleanBuffer::new_set(rows),
    };
    arrays.iter().fold(BooleanBuffer::new_unset(rows), |any, array| &any | &own(array))
}
