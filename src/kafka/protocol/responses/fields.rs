//! Reads a response's fields in the encoding of its version.

use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut};

use crate::kafka::reader::{MAX_OFFSET, Malformed, Reader};
use crate::model::TopicPartition;

pub struct Fields<'a> {
    input: Reader<'a>,
    pub version: i16,
    is_flexible: bool,
}

type Read<T> = Result<T, Malformed>;

impl<'a> Fields<'a> {
    pub fn new(body: &'a [u8], version: i16, is_flexible: bool) -> Self {
        Self { input: Reader(body), version, is_flexible }
    }

    /// The length of an array or of bytes; null is empty.
    fn length(&mut self) -> Read<usize> {
        if self.is_flexible { self.input.compact_count() } else { self.input.count() }
    }

    pub fn bytes(&mut self) -> Read<&'a [u8]> {
        let length = self.length()?;
        self.input.take(length)
    }

    /// Null is empty.
    pub fn string(&mut self) -> Read<String> {
        let length = match self.is_flexible {
            true => self.input.compact_count()?,
            false => usize::try_from(self.input.i16()?).unwrap_or(0),
        };
        Ok(String::from_utf8_lossy(self.input.take(length)?).into_owned())
    }

    /// A field that responses have from `version` on.
    pub fn since<T>(
        &mut self,
        version: i16,
        read: impl FnOnce(&mut Self) -> Read<T>,
    ) -> Read<Option<T>> {
        (self.version >= version).then(|| read(self)).transpose()
    }

    /// An array of numbers or strings.
    pub fn values<T>(&mut self, mut read: impl FnMut(&mut Self) -> Read<T>) -> Read<Vec<T>> {
        (0..self.length()?).map(|_| read(self)).collect()
    }

    /// An array of structures. `read` must read all fields but the tagged ones.
    pub fn structs<T>(&mut self, mut read: impl FnMut(&mut Self) -> Read<T>) -> Read<Vec<T>> {
        self.values(|fields| fields.one_struct(&mut read))
    }

    pub fn one_struct<T>(&mut self, read: impl FnOnce(&mut Self) -> Read<T>) -> Read<T> {
        let value = read(self)?;
        if self.is_flexible {
            self.input.skip_tags()?;
        }
        Ok(value)
    }

    pub fn nullable_struct<T>(
        &mut self,
        read: impl FnOnce(&mut Self) -> Read<T>,
    ) -> Read<Option<T>> {
        let is_present = self.input.u8()?.cast_signed() >= 0;
        is_present.then(|| self.one_struct(read)).transpose()
    }

    /// An array of topics, each with an array of partitions. `read` reads what follows a
    /// partition's number.
    pub fn partitions<T>(
        &mut self,
        mut read: impl FnMut(&mut Self) -> Read<T>,
    ) -> Read<BTreeMap<TopicPartition, T>> {
        let topics = self.structs(|fields| {
            let topic = fields.topic_name()?;
            fields.structs(|fields| Ok((TopicPartition::new(&topic, fields.i32()?), read(fields)?)))
        })?;
        Ok(topics.into_iter().flatten().collect())
    }

    /// Its length is limited, since each of the topic's partitions gets a copy.
    pub fn topic_name(&mut self) -> Read<String> {
        let name = Some(self.string()?).filter(|name| name.len() <= TopicPartition::MAX_NAME_BYTES);
        name.ok_or("a topic's name is too long".into())
    }

    /// An offset, or -1 for none.
    pub fn offset(&mut self) -> Read<i64> {
        let offset = Some(self.input.i64()?.max(-1)).filter(|&offset| offset <= MAX_OFFSET);
        offset.ok_or("an offset is impossibly large".into())
    }

    pub fn i32s(&mut self) -> Read<Vec<i32>> {
        self.values(|fields| fields.i32())
    }

    pub fn strings(&mut self) -> Read<Vec<String>> {
        self.values(Self::string)
    }
}

/// Numbers have one encoding in all versions.
impl<'a> Deref for Fields<'a> {
    type Target = Reader<'a>;

    fn deref(&self) -> &Reader<'a> {
        &self.input
    }
}

impl DerefMut for Fields<'_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.input
    }
}
