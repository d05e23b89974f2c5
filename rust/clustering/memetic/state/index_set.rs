//! A set of indices that is quick to walk and to empty.

#[derive(Clone, Default)]
pub struct IndexSet {
    pub list: Vec<u32>,
    is_member: Vec<bool>,
}

impl IndexSet {
    pub fn new(size: usize) -> Self {
        Self {
            list: Vec::new(),
            is_member: vec![false; size],
        }
    }

    #[inline(always)]
    pub fn insert(&mut self, index: usize) {
        if !std::mem::replace(&mut self.is_member[index], true) {
            self.list.push(index as u32);
        }
    }

    pub fn contains(&self, index: usize) -> bool {
        self.is_member[index]
    }

    #[inline(always)]
    pub fn clear(&mut self) {
        self.list
            .drain(..)
            .for_each(|index| self.is_member[index as usize] = false);
    }
}
