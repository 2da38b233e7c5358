use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;

#[derive(Clone, Debug, PartialEq)]
enum Tree {
    Leaf(Value<usize>),
    Text(Vec<u8>),
    List(Vec<Tree>),
    /// Keys and values alternate.
    Dict(Vec<Tree>),
}

/// Keeps everything.
#[derive(Default)]
struct Forest(Vec<Tree>);

impl Forest {
    fn tree(&self, value: &Value<usize>) -> Tree {
        if let Value::Node(index) = value { self.0[*index].clone() } else { Tree::Leaf(*value) }
    }

    fn add(&mut self, tree: Tree) -> usize {
        self.0.push(tree);
        self.0.len() - 1
    }
}

impl Builder for Forest {
    type Node = usize;

    fn text(&mut self, text: &[u8]) -> usize {
        self.add(Tree::Text(text.into()))
    }

    fn list(&mut self, items: &[Value<usize>]) -> Result<usize> {
        Ok(self.add(Tree::List(items.iter().map(|item| self.tree(item)).collect())))
    }

    fn dict(&mut self, items: &[Value<usize>]) -> Result<usize> {
        Ok(self.add(Tree::Dict(items.iter().map(|item| self.tree(item)).collect())))
    }

    fn held(&self) -> usize {
        0
    }
}

fn load(bytes: &[u8]) -> Result<Tree> {
    let mut forest = Forest::default();
    read(Input::new(bytes)?, &mut forest).map(|top| forest.tree(&top))
}

/// Writes as Python does: in batches, and with a reference for whatever it has written before.
#[derive(Default)]
struct Pickler<'a> {
    bytes: Vec<u8>,
    memo: Vec<&'a Tree>,
}

impl<'a> Pickler<'a> {
    fn save(&mut self, tree: &'a Tree) {
        if let Some(index) = self.memo.iter().position(|saved| *saved == tree) {
            return self.op(LONG_BINGET, &(index as u32).to_le_bytes());
        }
        let (items, width, ends) = match tree {
            Tree::Leaf(Value::Int(number)) => match i32::try_from(*number) {
                Ok(small) => return self.op(BININT, &small.to_le_bytes()),
                Err(_) => return self.op(LONG1, &[&[8], &number.to_le_bytes()[..]].concat()),
            },
            Tree::Leaf(Value::Float(number)) => return self.op(BINFLOAT, &number.to_be_bytes()),
            Tree::Leaf(Value::Bool(truth)) => return self.op(NEWFALSE - u8::from(*truth), &[]),
            Tree::Leaf(_) => return self.op(NONE, &[]),
            Tree::Text(text) => {
                self.memo.push(tree);
                return self
                    .op(SHORT_BINUNICODE, &[&[text.len() as u8], &text[..], &[MEMOIZE]].concat());
            }
            Tree::List(items) => (items, 1, [EMPTY_LIST, APPEND, APPENDS]),
            Tree::Dict(items) => (items, 2, [EMPTY_DICT, SETITEM, SETITEMS]),
        };
        self.op(ends[0], &[MEMOIZE]);
        self.memo.push(tree);
        for batch in items.chunks(FULL_BATCH * width) {
            let is_many = batch.len() > width;
            self.bytes.extend(is_many.then_some(MARK));
            batch.iter().for_each(|item| self.save(item));
            self.op(ends[1 + usize::from(is_many)], &[]);
        }
    }

    fn op(&mut self, opcode: u8, argument: &[u8]) {
        self.bytes.push(opcode);
        self.bytes.extend(argument);
    }
}

fn dump(tree: &Tree) -> Vec<u8> {
    let mut pickler = Pickler::default();
    pickler.save(tree);
    [&[PROTO, 4], &pickler.bytes[..], &[STOP]].concat()
}

fn trees() -> impl Strategy<Value = Tree> {
    let leaf = prop_oneof![
        Just(Tree::Leaf(Value::None)),
        any::<bool>().prop_map(|truth| Tree::Leaf(Value::Bool(truth))),
        (any::<i64>(), 0..64).prop_map(|(number, shift)| Tree::Leaf(Value::Int(number >> shift))),
        (-1e9..1e9).prop_map(|number| Tree::Leaf(Value::Float(number))),
        vec(b'a'..b'c', 0..3).prop_map(Tree::Text),
    ];
    leaf.prop_recursive(5, 80, 4, |inner| {
        let pairs = vec([inner.clone(), inner.clone()], 0..4);
        prop_oneof![
            vec(inner, 0..4).prop_map(Tree::List),
            pairs.prop_map(|p| Tree::Dict(p.concat()))
        ]
    })
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::with_cases(500) })]

    #[test]
    fn any_plain_data_comes_back(tree in trees()) {
        prop_assert_eq!(load(&dump(&tree)).unwrap(), tree);
    }

    #[test]
    fn no_run_of_opcodes_panics_or_leaves_a_container_open(
        opcodes in vec(proptest::sample::select(&b"]}()aesut\x85\x86\x94qhN\x00\x01"[..]), 0..12)
    ) {
        let loaded = load(&[&[PROTO, 4], &opcodes[..], &[STOP]].concat());
        let shown = format!("{:?}", loaded.ok());
        prop_assert!(!shown.contains("Open"));
    }
}

#[test]
fn a_list_may_end_at_any_place_in_a_batch() {
    for length in [999, 1000, 1001, 1002, 2000] {
        let list = Tree::List((0..length).map(|number| Tree::Leaf(Value::Int(number))).collect());
        assert_eq!(load(&dump(&list)).unwrap(), list);
    }
}

#[test]
fn integers_have_up_to_64_bits() {
    assert_eq!([&[][..], &[0xff], &[0xff, 0]].map(|bytes| integer(bytes).unwrap()), [0, -1, 255]);
    assert_eq!(integer(&[0, 0, 0, 0, 0, 0, 0, 0x80, 0]).unwrap() as u64, 1 << 63);
    assert!(integer(&[0, 0, 0, 0, 0, 0, 0, 0, 1]).is_err());
}
