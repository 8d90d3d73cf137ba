//! One `%` directive.

#[derive(Debug, Clone, Copy)]
pub struct Spec {
    pub verb: char,
    pub flags: Flags,
    pub width: usize,
    pub precision: Option<usize>,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Flags(u8);

impl Flags {
    pub const LEFT: u8 = 1;
    pub const ZERO: u8 = 2;
    pub const PLUS: u8 = 4;
    pub const SPACE: u8 = 8;
    pub const SHARP: u8 = 16;
    /// `%+v`.
    pub const FIELD_NAMES: u8 = 32;
    /// `%#v`.
    pub const GO_SYNTAX: u8 = 64;
    /// Inside the report of a bad verb, where Go calls no `String` method.
    pub const RAW: u8 = 128;
}

impl Spec {
    pub const PLAIN: Self = Self {
        verb: 'v',
        flags: Flags(0),
        width: 0,
        precision: None,
    };

    pub fn has(self, flag: u8) -> bool {
        self.flags.0 & flag != 0
    }

    pub fn with(mut self, flag: u8) -> Self {
        self.flags.0 |= flag;
        self
    }

    pub fn without(mut self, flag: u8) -> Self {
        self.flags.0 &= !flag;
        self
    }

    pub fn verb(self, verb: char) -> Self {
        Self { verb, ..self }
    }
}
