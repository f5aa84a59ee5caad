"use strict";

// This file keeps a person's work: the values that they have given, and the rows that they have checked.

// JavaScript would round a long number and reorder some keys. So in a parsed answer every
// string and key has an "s" in front, and a number is its spelling with an "n" in front.
const JSON_TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;
const JSON_NUMBER = /^-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?$/;

function parseAnswer(text) {
  JSON.parse(text); // which throws if it is malformed
  return JSON.parse(text.replace(JSON_TOKEN, (token) => (token[0] === '"' ? `"s${token.slice(1)}` : `"n${token}"`)));
}

function spellAnswer(tree, indent) {
  const untag = (token) => (token[1] === "s" ? `"${token.slice(2)}` : token.slice(2, -1));
  return JSON.stringify(tree ?? null, null, indent).replace(JSON_TOKEN, untag);
}

const isNested = (tree) => tree !== null && typeof tree === "object";
const isObject = (tree) => isNested(tree) && !Array.isArray(tree);
const valueAt = (tree, path) => path.reduce((inner, step) => inner?.[step], tree);

// leavesOf lists the single values of an answer, each with its JSON pointer and its path in the tree.
function leavesOf(tree, pointer = "", path = []) {
  if (!isNested(tree) || Object.keys(tree).length === 0) return [{ pointer, path, tree }];
  return Object.entries(tree).flatMap(([key, inner]) => {
    const step = Array.isArray(tree) ? key : key.slice(1).replaceAll("~", "~0").replaceAll("/", "~1");
    return leavesOf(inner, `${pointer}/${step}`, [...path, key]);
  });
}

const textOf = (tree) => (typeof tree === "string" ? tree.slice(1) : spellAnswer(tree));

// typedAs returns what a person has typed as a value of the old one's type. It throws if it is none.
// What replaces a null stays text, to which the batch gives the schema's type.
function typedAs(old, text) {
  const word = text.trim();
  if (word === "") return null;
  if (isNested(old)) return parseAnswer(word);
  if (typeof old === "boolean") {
    if (word !== "true" && word !== "false") throw new Error("Write true or false.");
    return word === "true";
  }
  if (old?.[0] !== "n") return `s${text}`;
  if (!JSON_NUMBER.test(word)) throw new Error("Write a number such as 1234.50, with a point and no other marks.");
  return `n${word}`;
}

// A row's work is {given, checked, saved, lastEntry}. given is some fields of the answer, or all of one that is no
// object, or undefined. Each row has a key of its own in the browser's storage, so that two tabs can work at once.
const STORAGE_PREFIX = `agentrun ${location.pathname} `;
const storageKey = (row) => `${STORAGE_PREFIX}${row.document} ${row.id}`;
let storageFailed = false;

function loadWork(rows) {
  try {
    const keys = new Set(Object.keys(localStorage));
    for (const row of rows.filter((row) => keys.has(storageKey(row)))) {
      const work = JSON.parse(localStorage.getItem(storageKey(row)));
      // Once a batch has taken the saved file, the row itself is the newer.
      const isTaken = work.saved && work.lastEntry !== row.lastEntry;
      row.work = isTaken ? undefined : work;
    }
  } catch {
    storageFailed = true;
  }
}

function keepWork(row, work) {
  row.work = { ...work, lastEntry: row.lastEntry };
  try {
    localStorage.setItem(storageKey(row), JSON.stringify(row.work));
  } catch {
    storageFailed = true;
  }
}

const detailOf = (row) => JSON.parse(row.detailBlock.textContent);
const isChecked = (row) => (row.work ? row.work.checked : Boolean(row.checked));

function givenFor(row, detail) {
  if (row.work) return row.work.given;
  return detail.given ? parseAnswer(detail.given) : undefined;
}

// answerOf returns the model's answer with the person's values in it.
function answerOf(row, detail) {
  const model = parseAnswer(detail.answer);
  const given = givenFor(row, detail);
  if (given === undefined) return model;
  return isObject(model) && isObject(given) ? { ...model, ...given } : given;
}

// giveAnswer records the fields in which a whole answer differs from the present one. confirmed is a key to record anyway.
function giveAnswer(row, detail, answer, confirmed) {
  const old = answerOf(row, detail);
  let given = answer;
  if (isObject(answer) && isObject(old)) {
    given = { ...givenFor(row, detail) };
    for (const key of Object.keys({ ...old, ...answer })) {
      if (key === confirmed || spellAnswer(answer[key]) !== spellAnswer(old[key])) given[key] = answer[key] ?? null;
    }
  }
  keepWork(row, { given, checked: isChecked(row) });
}

function giveValue(row, detail, path, value) {
  if (path.length === 0) {
    giveAnswer(row, detail, value);
    return;
  }
  const answer = structuredClone(answerOf(row, detail));
  valueAt(answer, path.slice(0, -1))[path.at(-1)] = value;
  giveAnswer(row, detail, answer, path[0]);
}

// toggleChecked records the whole answer with the mark, since that is what the person has seen.
function toggleChecked(row, detail) {
  const answer = answerOf(row, detail);
  if (!isChecked(row)) {
    keepWork(row, { given: answer, checked: true });
    return;
  }
  keepWork(row, { checked: false });
  if (spellAnswer(answer) !== spellAnswer(answerOf(row, detail))) giveAnswer(row, detail, answer);
}

// correctionsOf returns the file for --corrections: a line for each row that has work, from this page or from before it.
function correctionsOf(rows) {
  const lineOf = (row) => {
    const detail = detailOf(row);
    const head = JSON.stringify({ id: row.id, document: row.document, checked: isChecked(row), reasons: detail.reasons });
    return `${head.slice(0, -1)},"output":${spellAnswer(givenFor(row, detail))}}\n`;
  };
  return rows.filter((row) => row.work || row.corrected).map(lineOf);
}
