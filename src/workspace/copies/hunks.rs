//! Finds the hunks between two versions of a file, at a cost that follows their length.
//!
//! There is no time limit, because the operator's choice of hunks must mean the same when they are found again. A long
//! file is instead cut into pieces, which are compared one by one.

use std::{collections::HashMap, hash::Hash};

use similar::{Algorithm, DiffOp, DiffTag};

const CONTEXT_LINES: usize = 3;
/// The most lines that are compared at once, in both versions together.
const MAX_COMPARED_LINES: usize = 40_000;

/// An index into the old lines, and one into the new.
type Cut = (usize, usize);

pub fn hunks<T: Hash + Eq>(old: &[T], new: &[T]) -> Vec<Vec<DiffOp>> {
    let mut ops = Vec::new();
    compare(&mut ops, old, new, unique_cuts);
    similar::group_diff_ops(ops, CONTEXT_LINES)
}

fn compare<T: Hash + Eq>(ops: &mut Vec<DiffOp>, old: &[T], new: &[T], find_cuts: fn(&[T], &[T]) -> Vec<Cut>) {
    if old == new {
        return push(ops, true, old.len(), new.len());
    }
    if old.len() + new.len() <= MAX_COMPARED_LINES {
        for op in similar::capture_diff_slices(Algorithm::Myers, old, new) {
            push(ops, op.tag() == DiffTag::Equal, op.old_range().len(), op.new_range().len());
        }
        return;
    }
    let start = old.iter().zip(new).take_while(|(a, b)| a == b).count();
    let end = old[start..].iter().rev().zip(new[start..].iter().rev()).take_while(|(a, b)| a == b).count();
    let (old, new) = (&old[start..old.len() - end], &new[start..new.len() - end]);
    let mut cuts = if old.len() + new.len() > MAX_COMPARED_LINES { find_cuts(old, new) } else { Vec::new() };
    cuts.push((old.len(), new.len()));
    push(ops, true, start, start);
    let mut from = (0, 0);
    for to in cuts {
        compare(ops, &old[from.0..to.0], &new[from.1..to.1], even_cuts);
        from = to;
    }
    push(ops, true, end, end);
}

/// Adds lines that are equal or replaced, and joins them to the last operation if that is of the same kind. It works
/// out the positions, since the library does not always keep the one on the side that an operation leaves alone.
fn push(ops: &mut Vec<DiffOp>, is_equal: bool, mut old_len: usize, mut new_len: usize) {
    if old_len + new_len == 0 {
        return;
    }
    if let Some(last) = ops.pop_if(|last| (last.tag() == DiffTag::Equal) == is_equal) {
        old_len += last.old_range().len();
        new_len += last.new_range().len();
    }
    let (old_index, new_index) = ops.last().map_or((0, 0), |last| (last.old_range().end, last.new_range().end));
    ops.push(if is_equal {
        DiffOp::Equal { old_index, new_index, len: old_len }
    } else {
        DiffOp::Replace { old_index, old_len, new_index, new_len }
    });
}

/// Cuts before the lines that each version has exactly once, as far as they are in the same order in both.
fn unique_cuts<T: Hash + Eq>(old: &[T], new: &[T]) -> Vec<Cut> {
    let (in_old, in_new) = (unique_positions(old), unique_positions(new));
    let mut matches = Vec::new();
    for line in old {
        if let (Some(Some(old_index)), Some(Some(new_index))) = (in_old.get(line), in_new.get(line)) {
            matches.push((*old_index, *new_index));
        }
    }
    longest_increasing(&matches)
}

/// A line that is repeated has no position.
fn unique_positions<T: Hash + Eq>(lines: &[T]) -> HashMap<&T, Option<usize>> {
    let mut positions = HashMap::new();
    for (index, line) in lines.iter().enumerate() {
        positions.entry(line).and_modify(|position| *position = None).or_insert(Some(index));
    }
    positions
}

/// The longest subsequence in which the new indexes increase, found by patience sorting.
fn longest_increasing(matches: &[Cut]) -> Vec<Cut> {
    // `ends[n]` is the match with the lowest new index that ends a subsequence of length `n + 1`.
    let (mut ends, mut previous) = (Vec::<usize>::new(), Vec::new());
    for (index, (_, new_index)) in matches.iter().enumerate() {
        let length = ends.partition_point(|end| matches[*end].1 < *new_index);
        previous.push(ends[..length].last().copied());
        match ends.get_mut(length) {
            Some(end) => *end = index,
            None => ends.push(index),
        }
    }
    let backwards = std::iter::successors(ends.last().copied(), |index| previous[*index]);
    let mut longest: Vec<Cut> = backwards.map(|index| matches[index]).collect();
    longest.reverse();
    longest
}

/// Cuts a stretch without unique lines into equal pieces. A line that crosses a cut shows as removed and added again.
fn even_cuts<T>(old: &[T], new: &[T]) -> Vec<Cut> {
    let pieces = (old.len() + new.len()).div_ceil(MAX_COMPARED_LINES);
    (1..pieces).map(|piece| (old.len() * piece / pieces, new.len() * piece / pieces)).collect()
}
