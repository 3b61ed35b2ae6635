"use strict";

/* One node given its parents, for many samples at once. `values` has an array for each node, in
   which a level is known by its index. The tables come from report/script_tables.py. */

/** Return the log of the standard normal's upper tail (Abramowitz and Stegun, 26.2.17). */
function logSurvival(z) {
  if (z < 0) return Math.log1p(-Math.exp(logSurvival(-z)));
  const t = 1 / (1 + 0.2316419 * z);
  const series = 0.31938153 + t * (-0.356563782 + t * (1.781477937 + t * (-1.821255978 + t * 1.330274429)));
  return Math.log((t * series) / Math.sqrt(2 * Math.PI)) - (z * z) / 2;
}

/** Return the log probability that a standard normal variable lies between `lower` and `upper`. */
function logIntervalProbability(lower, upper) {
  if (lower + upper < 0) return logIntervalProbability(-upper, -lower);
  if (upper === Infinity) return logSurvival(lower);
  return logSurvival(lower) + Math.log(-Math.expm1(logSurvival(upper) - logSurvival(lower)));
}

function applyTransform(transform, x) {
  if (!transform) return x;
  if (transform.name === "sqrt") return Math.sqrt(Math.max(x, 0));
  return Math.log(Math.max(x, 0) + transform.log_shift || transform.log_floor);
}

/** Return the value of a numeric node from its `latent` value, which is continuous. */
function convertLatent({ transform, distribution }, latent) {
  if (distribution) return distribution.isInteger ? Math.ceil(latent) + 0 : latent;
  if (!transform) return latent;
  if (transform.name === "sqrt") return Math.max(latent, 0) ** 2;
  return Math.max(Math.exp(Math.min(latent, 700)) - transform.log_shift, 0);
}

/** Return the index of each sample's combination of the levels of `parents`. */
function computeCells(parents, values, sampleCount) {
  const cells = new Int32Array(sampleCount);
  for (const [parent, levelCount] of parents ?? []) {
    const codes = values[parent];
    for (let i = 0; i < sampleCount; i++) cells[i] = cells[i] * levelCount + codes[i];
  }
  return cells;
}

/** Return the linear predictor of each equation. */
function computePredictors(regression, values, sampleCount) {
  const { intercepts, terms } = regression, cells = computeCells(regression.cells, values, sampleCount);
  return intercepts[0].map((_, equation) => {
    const predictor = new Float64Array(sampleCount);
    for (let i = 0; i < sampleCount; i++) predictor[i] = intercepts[cells[i]][equation];
    for (const { parent, byLevel, slopes, cubics, breaks, transform, bounds } of terms) {
      const x = bounds ? values[parent].map((v) => Math.min(Math.max(v, bounds[0]), bounds[1])) : values[parent];
      if (byLevel) {
        const isShared = byLevel.length === 1;
        for (let i = 0; i < sampleCount; i++) predictor[i] += byLevel[isShared ? 0 : cells[i]][equation][x[i]];
      } else if (slopes) {
        for (let i = 0; i < sampleCount; i++) predictor[i] += slopes[cells[i]][equation] * applyTransform(transform, x[i]);
      } else {
        for (let i = 0; i < sampleCount; i++) {
          const transformed = applyTransform(transform, x[i]);
          let piece = breaks.length - 1;
          while (piece && transformed < breaks[piece]) piece--;
          const c = cubics[cells[i]][equation][piece], t = transformed - breaks[piece];
          predictor[i] += ((c[0] * t + c[1]) * t + c[2]) * t + c[3];
        }
      }
    }
    return predictor;
  });
}

const hasLevels = ({ sigmas, distribution }) => !sigmas && !distribution;

/** Return the probabilities of each level of a node that has levels. */
function computeProbabilities(regression, values, sampleCount) {
  const logOdds = computePredictors(regression, values, sampleCount), { cutpoints } = regression;
  const levelCount = (cutpoints ?? logOdds).length + 1;
  const probabilities = Array.from({ length: levelCount }, () => new Float64Array(sampleCount));
  for (let i = 0; i < sampleCount; i++) {
    if (cutpoints) {
      // F(b) - F(a) = F(b) (1 - F(a)) (1 - exp(a - b)), in which nothing cancels.
      for (let k = 0; k < levelCount; k++) {
        const a = k ? cutpoints[k - 1] : -Infinity, b = k < levelCount - 1 ? cutpoints[k] : Infinity;
        probabilities[k][i] = -Math.expm1(a - b) / (1 + Math.exp(logOdds[0][i] - b)) / (1 + Math.exp(a - logOdds[0][i]));
      }
    } else {
      let maximum = 0, sum = 0;
      for (let k = 1; k < levelCount; k++) maximum = Math.max(maximum, logOdds[k - 1][i]);
      for (let k = 0; k < levelCount; k++) sum += probabilities[k][i] = Math.exp((k ? logOdds[k - 1][i] : 0) - maximum);
      for (let k = 0; k < levelCount; k++) probabilities[k][i] /= sum;
    }
  }
  return probabilities;
}

/** Return the index of the segment of the increasing `knots` that holds `x`, or the nearest one. */
function findSegment(knots, x) {
  let low = 0, high = knots.length - 1;
  while (high - low > 1) {
    const middle = (low + high) >> 1;
    if (knots[middle] <= x) low = middle;
    else high = middle;
  }
  return low;
}

/** Interpolate linearly, and extrapolate from the outer segments. */
function interpolate(knots, heights, x) {
  const k = findSegment(knots, x);
  return heights[k] + ((heights[k + 1] - heights[k]) * (x - knots[k])) / (knots[k + 1] - knots[k]);
}

/**
 * Any family with one linear predictor, from a table of its distribution function.
 *
 * A value's score is the standard normal quantile of its cumulative probability. Scores are
 * interpolated linearly in the value and in the predictor, which is exact for a normal family.
 */
class TabulatedDistribution {
  static #instances = new WeakMap();

  static fromTable(table) {
    if (!this.#instances.has(table)) this.#instances.set(table, new this(table));
    return this.#instances.get(table);
  }

  constructor({ rows, isInteger, lower = -Infinity, upper = Infinity }) {
    if (rows.length === 1) rows = [rows[0], { ...rows[0], predictor: rows[0].predictor + 1 }];
    Object.assign(this, { rows, isInteger, lower, upper, grid: rows.map(({ predictor }) => predictor) });
    this.segments = rows.slice(1).map((next, k) => {
      const knots = Float64Array.from(new Set([...rows[k].values, ...next.values])).sort();
      const [first, second] = [rows[k], next].map(({ values, scores }) => knots.map((x) => interpolate(values, scores, x)));
      return { knots, first, second };
    });
  }

  isInRange(predictor) {
    return predictor >= this.grid[0] - 1e-9 && predictor <= this.grid.at(-1) + 1e-9;
  }

  /** Return the value that has `score`, before it is rounded up to an integer. */
  invertScore(predictor, score) {
    const k = findSegment(this.grid, predictor), { knots, first, second } = this.segments[k];
    const weight = Math.min(Math.max((predictor - this.grid[k]) / (this.grid[k + 1] - this.grid[k]), 0), 1);
    let low = 0, high = knots.length - 1;
    while (high - low > 1) {
      const middle = (low + high) >> 1;
      if (first[middle] + weight * (second[middle] - first[middle]) <= score) low = middle;
      else high = middle;
    }
    const lowScore = first[low] + weight * (second[low] - first[low]);
    const highScore = first[high] + weight * (second[high] - first[high]);
    const value = knots[low] + ((knots[high] - knots[low]) * (score - lowScore)) / (highScore - lowScore || 1e-9);
    return Math.min(Math.max(value, this.lower - (this.isInteger ? 0.5 : 0)), this.upper);
  }

  /** Return the log density or log probability of `value`, as a function of the predictor. */
  createLogLikelihood(value) {
    const tabulate = (key, x) => this.rows.map((row) => interpolate(row.values, row[key], x));
    const scores = tabulate("scores", value), other = this.isInteger ? tabulate("scores", value - 1) : tabulate("logSlopes", value);
    return (predictor) => {
      const score = interpolate(this.grid, scores, predictor), otherValue = interpolate(this.grid, other, predictor);
      if (!this.isInteger) return otherValue - (score * score) / 2;
      return logIntervalProbability(value > this.lower ? otherValue : -Infinity, value < this.upper ? score : Infinity);
    };
  }
}

/**
 * Turn standard normal `noise` into `samples` of a node.
 *
 * A node with levels adds their `probabilities`, and any other its `latents`. `outOfRangeCount`
 * counts the samples whose predictor lies beyond the table of a tabulated family.
 */
function sampleNode(regression, values, noise) {
  const sampleCount = noise.length, samples = new Float64Array(sampleCount);
  if (hasLevels(regression)) {
    const probabilities = computeProbabilities(regression, values, sampleCount);
    for (let i = 0; i < sampleCount; i++) {
      const tail = Math.exp(logSurvival(Math.abs(noise[i])));
      let level = 0, remainder = noise[i] < 0 ? tail : 1 - tail;
      while (level < probabilities.length - 1 && (remainder -= probabilities[level][i]) > 0) level++;
      samples[i] = level;
    }
    return { samples, probabilities };
  }
  const [latents] = computePredictors(regression, values, sampleCount), { sigmas, distribution } = regression;
  let outOfRangeCount = 0;
  if (distribution) {
    const table = TabulatedDistribution.fromTable(distribution);
    for (let i = 0; i < sampleCount; i++) {
      outOfRangeCount += !table.isInRange(latents[i]);
      latents[i] = table.invertScore(latents[i], noise[i]);
    }
  } else {
    const cells = computeCells(regression.noiseCells, values, sampleCount);
    for (let i = 0; i < sampleCount; i++) latents[i] += sigmas[cells[i]] * noise[i];
  }
  for (let i = 0; i < sampleCount; i++) samples[i] = convertLatent(regression, latents[i]);
  return { samples, latents, outOfRangeCount };
}

/** Add the log likelihood of `value` to `totals`, up to a constant. Under a transform, 0 is censored. */
function addLogLikelihood(totals, regression, values, value) {
  const sampleCount = totals.length, { sigmas, transform, distribution } = regression;
  if (hasLevels(regression)) {
    const probabilities = computeProbabilities(regression, values, sampleCount)[value];
    for (let i = 0; i < sampleCount; i++) totals[i] += Math.log(probabilities[i]);
    return;
  }
  const [predictor] = computePredictors(regression, values, sampleCount);
  if (distribution) {
    const logLikelihood = TabulatedDistribution.fromTable(distribution).createLogLikelihood(value);
    for (let i = 0; i < sampleCount; i++) totals[i] += logLikelihood(predictor[i]);
    return;
  }
  const transformed = applyTransform(transform, value), logSigmas = sigmas.map(Math.log);
  const cells = computeCells(regression.noiseCells, values, sampleCount);
  for (let i = 0; i < sampleCount; i++) {
    const z = (transformed - predictor[i]) / sigmas[cells[i]];
    totals[i] += transform && value === 0 ? logSurvival(-z) : -(z * z) / 2 - logSigmas[cells[i]];
  }
}
