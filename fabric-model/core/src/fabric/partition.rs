//! Sets that grow by joining.

pub struct Partition(Vec<usize>);

impl Partition {
    /// Each of so many items alone.
    pub fn new(items: usize) -> Self {
        Self((0..items).collect())
    }

    /// The lowest item of its set.
    pub fn root(&mut self, mut item: usize) -> usize {
        while self.0[item] != item {
            self.0[item] = self.0[self.0[item]];
            item = self.0[item];
        }
        item
    }

    pub fn join(&mut self, a: usize, b: usize) {
        let (a, b) = (self.root(a), self.root(b));
        self.0[a.max(b)] = a.min(b);
    }
}
