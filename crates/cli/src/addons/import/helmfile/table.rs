//! Matches the releases of the environments with each other, and works out each one's fields there.

use std::collections::{BTreeMap, HashMap};
use std::sync::LazyLock;

use anyhow::{Result, bail};
use regex::Regex;
use serde_json::Value;

use super::release::{Release, Wish};
use super::source::Chart;
use super::walk::Evaluation;
use super::yaml::Object;
use crate::addons::import::project;

/// How `aws eks update-kubeconfig` and eksctl name a context.
static EKS_CONTEXT: LazyLock<Regex> = LazyLock::new(|| {
    let pattern =
        r"^arn:aws[a-z-]*:eks:([a-z0-9-]+):[0-9]+:cluster/([\w-]+)$|@([\w-]+)\.([a-z0-9-]+)\.eksctl\.io$";
    Regex::new(pattern).expect("the pattern is valid")
});

/// One entry to be: a release across the environments.
pub struct Row<'a> {
    pub key: String,
    /// By environment.
    pub cells: Vec<Option<Cell<'a>>>,
}

/// A release in one environment.
pub struct Cell<'a> {
    pub release: &'a Release,
    /// Why it is not enabled, though helmfile would install it.
    pub gaps: Vec<String>,
    /// Its state file's place in the run.
    stage: usize,
    /// `depends_on` and `after`.
    pub order: Object,
}

impl Cell<'_> {
    /// What gco is to do. A release with gaps is not touched, since even its name may be wrong.
    pub fn wish(&self) -> Wish {
        if self.gaps.is_empty() { self.release.wish } else { Wish::Leave }
    }
}

/// The context that most releases of an environment go to.
pub fn kube_context(evaluation: &Evaluation) -> Option<&str> {
    most_common(evaluation.releases().map(|release| release.kube_context.as_deref())).flatten()
}

/// The cluster and the region that a context's name gives away.
pub fn eks_cluster(context: &str) -> Option<(&str, &str)> {
    let found = EKS_CONTEXT.captures(context)?;
    Some((found.get(2).or(found.get(3))?.as_str(), found.get(1).or(found.get(4))?.as_str()))
}

/// The first of the most common items.
pub fn most_common<T: PartialEq>(items: impl Iterator<Item = T>) -> Option<T> {
    let mut counts: Vec<(T, usize)> = Vec::new();
    for item in items {
        match counts.iter_mut().find(|(other, _)| *other == item) {
            Some((_, count)) => *count += 1,
            None => counts.push((item, 1)),
        }
    }
    counts.into_iter().rev().max_by_key(|(_, count)| *count).map(|(item, _)| item)
}

pub fn rows(evaluations: &[Evaluation]) -> Result<Vec<Row<'_>>> {
    // A name is enough to recognise a release, whose namespace may differ by environment, unless two have it.
    let mut uses = HashMap::<_, usize>::new();
    for (column, evaluation) in evaluations.iter().enumerate() {
        evaluation.releases().for_each(|release| *uses.entry((column, &release.name)).or_default() += 1);
    }
    let is_shared =
        |name| (0..evaluations.len()).any(|column| uses.get(&(column, name)).is_some_and(|&uses| uses > 1));
    let (mut rows, mut places, mut names) = (Vec::<Row>::new(), HashMap::new(), Vec::new());
    for (column, evaluation) in evaluations.iter().enumerate() {
        let context = kube_context(evaluation);
        let staged = evaluation
            .stages
            .iter()
            .enumerate()
            .flat_map(|(stage, all)| all.iter().map(move |one| (stage, one)));
        for (stage, release) in staged.filter(|(_, release)| !matches!(release.chart, Chart::None)) {
            let elsewhere = (release.kube_context.as_deref() != context).then_some(&release.kube_context);
            let detail = is_shared(&release.name).then_some((&release.namespace, elsewhere));
            let mut cell = Cell { release, gaps: release.losses.gaps.clone(), stage, order: Object::new() };
            let message =
                "its `kubeContext` is not that of the others; move it to a project for that cluster";
            cell.gaps.extend(elsewhere.map(|_| message.to_owned()));
            // helmfile allows a release twice if at most one of them is installed.
            for copy in 0.. {
                let row = *places.entry((&release.name, detail, copy)).or_insert_with(|| {
                    names.push((release.namespace.as_str(), release.name.as_str()));
                    rows.push(Row { key: String::new(), cells: evaluations.iter().map(|_| None).collect() });
                    rows.len() - 1
                });
                match &mut rows[row].cells[column] {
                    None => {
                        rows[row].cells[column] = Some(cell);
                        break;
                    }
                    Some(other) if other.wish() == Wish::Install && cell.wish() == Wish::Install => {
                        bail!(
                            "{}: the release {} is defined twice in one namespace",
                            release.file,
                            release.name
                        )
                    }
                    Some(_) => {}
                }
            }
        }
    }
    rows.iter_mut().zip(project::keys(names)).for_each(|(row, key)| row.key = key);
    (0..evaluations.len()).try_for_each(|column| order(&mut rows, column))?;
    Ok(rows)
}

/// Turns `needs`, and the order of the state files, into `depends_on` and `after`.
fn order(rows: &mut [Row<'_>], column: usize) -> Result<()> {
    let cells: BTreeMap<usize, &Cell> = rows
        .iter()
        .enumerate()
        .filter_map(|(row, cells)| Some((row, cells.cells[column].as_ref()?)))
        .collect();
    let is_on = |row: &usize| cells[row].wish() == Wish::Install;
    let mut by_name = HashMap::new();
    // Of two with one name, the one that is installed goes in last.
    for (row, cell) in cells.iter().chain(cells.iter().filter(|(row, _)| is_on(row))) {
        by_name.insert((&cell.release.namespace, &cell.release.name), *row);
    }
    let mut needs = BTreeMap::new();
    for (row, cell) in &cells {
        let found = cell
            .release
            .needs
            .iter()
            .filter_map(|(namespace, name)| by_name.get(&(namespace, name)).copied());
        let mut found: Vec<_> = found.filter(|other| cells[other].stage <= cell.stage).collect();
        found.sort_unstable();
        found.dedup();
        needs.insert(*row, found);
    }
    let mut waiting: Vec<_> = cells.keys().copied().collect();
    while !waiting.is_empty() {
        let before = waiting.clone();
        waiting.retain(|row| needs[row].iter().any(|other| before.binary_search(other).is_ok()));
        if waiting.len() == before.len() {
            let names: Vec<_> = waiting.iter().map(|row| cells[row].release.name.as_str()).take(10).collect();
            bail!("{}: `needs` has a cycle among {}", cells[&waiting[0]].release.file, names.join(", "));
        }
    }
    // The releases that end each state file.
    let mut last = BTreeMap::<usize, Vec<usize>>::new();
    for (row, cell) in cells.iter().filter(|(row, _)| is_on(row)) {
        if !needs
            .iter()
            .any(|(other, needed)| is_on(other) && cells[other].stage == cell.stage && needed.contains(row))
        {
            last.entry(cell.stage).or_default().push(*row);
        }
    }
    let mut orders = Vec::new();
    for (row, cell) in &cells {
        // gco refuses `depends_on` an entry that is disabled, and ignores `after` one.
        let (on, mut after): (Vec<_>, Vec<_>) = needs[row].iter().copied().partition(is_on);
        if !on.iter().any(|other| cells[other].stage == cell.stage) {
            let earlier = last.range(..cell.stage).next_back().into_iter().flat_map(|(_, rows)| rows);
            after.extend(earlier.filter(|other| !on.contains(other)));
        }
        let lists = [("depends_on", on), ("after", after)].into_iter().filter(|(_, list)| !list.is_empty());
        let keys = |list: Vec<usize>| list.into_iter().map(|row| rows[row].key.as_str()).collect::<Value>();
        orders.push((*row, lists.map(|(name, list)| (name.to_owned(), keys(list))).collect()));
    }
    for (row, order) in orders {
        rows[row].cells[column].iter_mut().zip([order]).for_each(|(cell, order)| cell.order = order);
    }
    Ok(())
}
