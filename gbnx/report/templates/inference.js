"use strict";

/* A network is a list of regressions, and `evidence` and `interventions` map nodes to values. An
   answer has, for each node, its `means` (one, or a probability per level) with their `errors`, and
   for a numeric node its `std` and 95% prediction `interval`. */

const Z95 = 1.959963984540054;

/** The settings of the sampler. Errors are in standard deviations. */
const SAMPLER = {
  batchSize: 1000,
  previewBatches: 2,
  minBatches: 16,
  maxBatches: 64,
  targetError: 0.03, // More batches are drawn until it is met,
  maxEvaluations: 50000, // or so many batches of one node have been evaluated for the evidence.
  approximationError: 0.002, // Covers the approximations of distribution functions.
  temperingError: 0.01, // A bias towards the prior that all tempered batches share.
  maxStages: 40,
  maxMoves: 30,
  histogramBins: 600,
  maxOutOfRangeShare: 0.01, // Of the samples of a tabulated family.
};

/** A question that the page cannot answer. The message is for the reader. */
class QueryError extends Error {}

const computeSum = (list, getTerm = (x) => x) => list.reduce((sum, x, i) => sum + getTerm(x, i), 0);

/** Return `targets` and their ancestors in topological order, without the parents of `cutNodes`. */
function sortAncestors(network, targets, cutNodes) {
  const order = new Set();
  const visitNode = (node) => {
    if (order.has(node)) return;
    if (!cutNodes.has(node)) for (const { parent } of network[node].terms) visitNode(parent);
    order.add(node);
  };
  for (const node of targets) visitNode(node);
  return [...order];
}

/**
 * Answer exactly, in a linear Gaussian network.
 *
 * A node is its mean plus a row of loadings on independent standard noises. Observing one fixes the
 * noise along its row, which is then projected out of all the rows. No matrix is inverted, and
 * nothing depends on units.
 */
function solveLinearGaussian(network, evidence, interventions) {
  const means = [], loadings = [];
  const addMultiple = (row, factor, other) => other.forEach((x, k) => (row[k] += factor * x));
  for (const node of sortAncestors(network, network.keys(), interventions)) {
    const { intercepts, sigmas, terms } = network[node];
    loadings[node] = new Float64Array(network.length);
    means[node] = interventions.get(node) ?? intercepts[0][0];
    if (interventions.has(node)) continue;
    loadings[node][node] = sigmas[0];
    for (const { parent, slopes: [[slope]] } of terms) {
      means[node] += slope * means[parent];
      addMultiple(loadings[node], slope, loadings[parent]);
    }
  }
  const priorStds = loadings.map((row) => Math.hypot(...row));
  for (const [observed, value] of evidence) {
    const std = Math.hypot(...loadings[observed]), z = (value - means[observed]) / std;
    if (std <= 1e-10 * priorStds[observed]) throw new QueryError("One of these values follows exactly from the others. Remove one.");
    const direction = loadings[observed].map((x) => x / std);
    loadings.forEach((row, node) => {
      const projection = computeSum(row, (x, k) => x * direction[k]);
      means[node] += projection * z;
      addMultiple(row, -projection, direction);
    });
  }
  return means.map((mean, node) => {
    const std = Math.hypot(...loadings[node]);
    return { means: [mean], errors: [0], std, interval: [mean - Z95 * std, mean + Z95 * std] };
  });
}

/** Return a seeded generator of uniform numbers in (0, 1): a counter through an integer hash. */
function createGenerator(seed) {
  const hashInteger = (x) => {
    x = Math.imul(x ^ (x >>> 16), 0x85ebca6b);
    x = Math.imul(x ^ (x >>> 13), 0xc2b2ae35);
    return x ^ (x >>> 16);
  };
  let counter = hashInteger(seed + 1);
  return () => ((hashInteger((counter = (counter + 0x9e3779b9) | 0)) >>> 0) + 0.5) / 2 ** 32;
}

/** Return the standard normal quantile (Abramowitz and Stegun, 26.2.23). */
function computeNormalQuantile(p) {
  const t = Math.sqrt(-2 * Math.log(Math.min(p, 1 - p)));
  const z = t - (2.515517 + t * (0.802853 + t * 0.010328)) / (1 + t * (1.432788 + t * (0.189269 + t * 0.001308)));
  return p < 0.5 ? -z : z;
}

const noiseCache = new Map();

/** Return stratified noise. All questions share it, so a node that a setting does not reach stays equal. */
function getNoise(node, batch) {
  const { batchSize, minBatches, maxBatches } = SAMPLER, seed = node * maxBatches + batch;
  if (noiseCache.has(seed)) return noiseCache.get(seed);
  const random = createGenerator(seed), noise = new Float64Array(batchSize);
  for (let i = 0; i < batchSize; i++) {
    const j = Math.floor(random() * (i + 1));
    noise[i] = noise[j];
    noise[j] = computeNormalQuantile((i + random()) / batchSize);
  }
  if (batch < minBatches) noiseCache.set(seed, noise);
  return noise;
}

/** Return `exp(power * logLikelihoods)` over its mean, the log of that, and the effective share. */
function computeWeights(logLikelihoods, power) {
  const maximum = Math.max(...logLikelihoods), unnormalized = logLikelihoods.map((x) => Math.exp(power * (x - maximum)));
  const mean = computeSum(unnormalized) / unnormalized.length, weights = unnormalized.map((w) => w / mean);
  return { weights, logMean: Math.log(mean) + power * maximum, effectiveShare: weights.length / computeSum(weights, (w) => w * w) };
}

/** Return the indices that systematic resampling selects. The `weights` have mean 1. */
function resampleIndices(weights, random) {
  const count = weights.length, indices = new Int32Array(count);
  for (let i = 0, j = 0, remainder = weights[0] - random(); i < count; i++, remainder--) {
    while (remainder < 0 && j < count - 1) remainder += weights[++j];
    indices[i] = j;
  }
  return indices;
}

/**
 * Independent batches of particles from any network, by sequential Monte Carlo.
 *
 * A particle is a noise for each node. The ancestors of the evidence are weighted by its likelihood.
 * If too few particles would remain, the likelihood is tempered, with resampling and moves between.
 */
class Sampler {
  constructor(network, evidence, interventions) {
    Object.assign(this, { network, evidence, batches: [], histograms: [], evaluationCount: 0 });
    const fixed = new Map([...evidence, ...interventions]), isFree = (node) => !fixed.has(node);
    this.fixedValues = network.map((_, node) => (isFree(node) ? null : new Float64Array(SAMPLER.batchSize).fill(fixed.get(node))));
    this.order = sortAncestors(network, network.keys(), interventions).filter(isFree);
    this.weightingNodes = [...evidence.keys()].filter((node) => network[node].terms.some(({ parent }) => isFree(parent)));
    const parents = this.weightingNodes.flatMap((node) => network[node].terms.map(({ parent }) => parent));
    this.ancestors = sortAncestors(network, parents, fixed).filter(isFree);
    if (this.weightingNodes.some((node) => network[node].sigmas?.includes(0))) {
      throw new QueryError("One of these columns follows exactly from its parents. Give those instead.");
    }
  }

  computeLogLikelihoods(noise) {
    const values = [...this.fixedValues], totals = new Float64Array(SAMPLER.batchSize);
    this.evaluationCount += this.ancestors.length;
    this.ancestors.forEach((node, d) => (values[node] = sampleNode(this.network[node], values, noise[d]).samples));
    for (const node of this.weightingNodes) addLogLikelihood(totals, this.network[node], values, this.evidence.get(node));
    return totals.map((x) => (Number.isNaN(x) ? -Infinity : x));
  }

  /** Return the noise of the ancestors given the evidence, and the log of the batch's weight. */
  *samplePosteriorNoise(batch) {
    const random = createGenerator(-2 - batch);
    let noise = this.ancestors.map((node) => getNoise(node, batch)), logLikelihoods = this.computeLogLikelihoods(noise);
    let power = 0, logWeight = 0, stepSize = 0.7;
    for (let stage = 0; stage < SAMPLER.maxStages; stage++) {
      let increment = 1 - power, weighting = computeWeights(logLikelihoods, increment);
      const isLast = weighting.effectiveShare >= (stage ? 0.3 : 0.05);
      while (!isLast && weighting.effectiveShare < 0.4 && increment > 1e-12) {
        weighting = computeWeights(logLikelihoods, (increment *= 0.7));
      }
      if (!(weighting.effectiveShare > 0)) break;
      const indices = resampleIndices(weighting.weights, random), takeIndices = (row) => row.map((_, i) => row[indices[i]]);
      [noise, logLikelihoods, power] = [noise.map(takeIndices), takeIndices(logLikelihoods), power + increment];
      logWeight += weighting.logMean;
      if (isLast) return { noise, logWeight, isTempered: stage > 0 };
      stepSize = yield* this.moveParticles(noise, logLikelihoods, power, stepSize, random);
    }
    throw new QueryError("These values are too unlikely together for this page to answer. Bring them nearer to the data, or use query in Python.");
  }

  /** Move the particles in place, by Crank–Nicolson steps about their mean. Return the tuned step size. */
  *moveParticles(noise, logLikelihoods, power, stepSize, random) {
    // Each half uses the other's moments. A proposal fitted to the particles that use it would be biased.
    const { batchSize, maxMoves } = SAMPLER, half = batchSize / 2;
    const moments = noise.map((row) => [row.subarray(half), row.subarray(0, half)].map((other) => {
      const mean = computeSum(other) / half;
      return { mean, std: Math.sqrt(computeSum(other, (z) => (z - mean) ** 2) / half) || 1 };
    }));
    for (let move = 0, squaredDistance = 0; move < maxMoves && squaredDistance < 2; move++) {
      const logRatios = new Float64Array(batchSize), autocorrelation = Math.sqrt(1 - stepSize * stepSize);
      const proposedNoise = noise.map((row, d) => {
        const proposal = new Float64Array(batchSize);
        for (let i = 0; i < batchSize; i++) {
          const { mean, std } = moments[d][i < half ? 0 : 1];
          const from = (row[i] - mean) / std, to = autocorrelation * from + stepSize * computeNormalQuantile(random());
          proposal[i] = mean + std * to;
          logRatios[i] += (row[i] * row[i] - proposal[i] * proposal[i] + to * to - from * from) / 2;
        }
        return proposal;
      });
      const proposedLogLikelihoods = this.computeLogLikelihoods(proposedNoise);
      let acceptanceRate = 0;
      for (let i = 0; i < batchSize; i++) {
        if (!(Math.log(random()) < logRatios[i] + power * (proposedLogLikelihoods[i] - logLikelihoods[i]))) continue;
        for (let d = 0; d < noise.length; d++) noise[d][i] = proposedNoise[d][i];
        logLikelihoods[i] = proposedLogLikelihoods[i];
        acceptanceRate += 1 / batchSize;
      }
      squaredDistance += acceptanceRate * stepSize * stepSize;
      stepSize = Math.min(1, stepSize * Math.exp(1.5 * (acceptanceRate - 0.3)));
      yield;
    }
    return stepSize;
  }

  /** Sample until there are `batchCount` batches, yielding often. */
  *addBatches(batchCount) {
    for (let batch = this.batches.length; batch < batchCount; batch++) {
      const { noise, logWeight, isTempered } = this.ancestors.length ? yield* this.samplePosteriorNoise(batch) : { logWeight: 0 };
      const values = [...this.fixedValues], summaries = [];
      for (const node of this.order) {
        const nodeNoise = noise?.[this.ancestors.indexOf(node)] ?? getNoise(node, batch);
        const { samples, probabilities, latents, outOfRangeCount } = sampleNode(this.network[node], values, nodeNoise);
        if (outOfRangeCount > SAMPLER.maxOutOfRangeShare * samples.length) {
          throw new QueryError("These values are too far outside the data for this page to answer. Use query in Python.");
        }
        values[node] = samples;
        summaries[node] = latents ? this.summarizeNumeric(node, samples, latents) : this.summarizeLevels(node, samples, probabilities);
      }
      this.batches[batch] = { logWeight, isTempered, summaries };
      yield;
    }
  }

  /** Average the probabilities themselves, unless evidence on a descendant has weighted the samples. */
  summarizeLevels(node, samples, probabilities) {
    const isWeighted = this.ancestors.includes(node);
    return { means: probabilities.map((row, k) => (isWeighted ? computeSum(samples, (x) => x === k) : computeSum(row)) / samples.length) };
  }

  summarizeNumeric(node, samples, latents) {
    const { batchSize, histogramBins } = SAMPLER;
    if (!this.histograms[node]) {
      const minimum = Math.min(...latents), range = Math.max(...latents) - minimum;
      this.histograms[node] = { origin: minimum - range / 4, binWidth: (1.5 * range) / histogramBins };
    }
    const { origin, binWidth } = this.histograms[node], counts = new Uint16Array(histogramBins), inverseWidth = 1 / (binWidth || 1);
    let sum = 0, squares = 0;
    for (let i = 0; i < batchSize; i++) {
      const x = samples[i] - samples[0];
      sum += x;
      squares += x * x;
      counts[Math.max(0, Math.min(histogramBins - 1, Math.floor((latents[i] - origin) * inverseWidth)))]++;
    }
    return { means: [samples[0] + sum / batchSize], variance: squares / batchSize - (sum / batchSize) ** 2, counts };
  }

  /** Pool the first `batchCount` batches. `jackknifeMeans` leave out each batch in turn. */
  poolBatches(batchCount) {
    const batches = this.batches.slice(0, batchCount), logWeights = batches.map(({ logWeight }) => logWeight);
    const normalizeWeights = (omitted) => {
      const maximum = Math.max(...logWeights.filter((_, b) => b !== omitted));
      const unnormalized = logWeights.map((x, b) => (b === omitted ? 0 : Math.exp(x - maximum))), sum = computeSum(unnormalized);
      return unnormalized.map((w) => w / sum);
    };
    const weights = normalizeWeights(), jackknifeWeights = logWeights.map((_, b) => normalizeWeights(b)), answer = [];
    const systematicError = batches.some(({ isTempered }) => isTempered) ? SAMPLER.temperingError : SAMPLER.approximationError;
    for (const node of this.order) {
      const summaries = batches.map((batch) => batch.summaries[node]);
      const poolMeans = (batchWeights, k) => computeSum(batchWeights, (w, b) => w * summaries[b].means[k]);
      const means = summaries[0].means.map((_, k) => poolMeans(weights, k));
      const jackknifeMeans = means.map((_, k) => jackknifeWeights.map((batchWeights) => poolMeans(batchWeights, k)));
      const estimate = (answer[node] = { means, jackknifeMeans, std: 0.5 });
      if (summaries[0].counts) {
        const variance = computeSum(weights, (w, b) => w * (summaries[b].variance + (summaries[b].means[0] - means[0]) ** 2));
        estimate.std = Math.sqrt(Math.max(0, variance));
        estimate.interval = this.computeInterval(node, summaries, weights);
      }
      estimate.errors = jackknifeMeans.map((list) => computeJackknifeError(list) + systematicError * estimate.std);
    }
    return answer;
  }

  computeInterval(node, summaries, weights) {
    const { batchSize, histogramBins } = SAMPLER, { origin, binWidth } = this.histograms[node];
    const masses = new Float64Array(histogramBins);
    summaries.forEach(({ counts }, b) => {
      for (let k = 0; k < histogramBins; k++) masses[k] += (weights[b] * counts[k]) / batchSize;
    });
    return [0.025, 0.975].map((remainder) => {
      let k = 0;
      while (k < histogramBins - 1 && remainder > masses[k]) remainder -= masses[k++];
      return convertLatent(this.network[node], origin + binWidth * (k + remainder / masses[k]));
    });
  }
}

/** Return three standard errors, from the estimates that each leave out one batch. */
function computeJackknifeError(estimates) {
  const count = estimates.length, mean = computeSum(estimates) / count;
  return 3 * Math.sqrt((computeSum(estimates, (x) => (x - mean) ** 2) * (count - 1)) / count);
}

/** Return the largest error of an answer, in standard deviations. That of a proportion is taken as 0.5. */
function computeMaxError(answer) {
  return Math.max(0, ...answer.flatMap(({ errors, std }) => (std ? Math.max(...errors) / std : 0)));
}

/** Correlate the lags. That is not causal, so an intervened lag is replaced by a hidden copy. */
function addLagCorrelations([network, evidence, interventions]) {
  const intervened = [...interventions.keys()].filter((node) => network[node].joint);
  const redirectParent = (node) => (intervened.includes(node) ? network.length + intervened.indexOf(node) : node);
  const selectJoint = (regression) => {
    const { joint } = regression;
    return joint ? { ...joint, terms: joint.terms.map((term) => ({ ...term, parent: redirectParent(term.parent) })) } : regression;
  };
  return [[...network, ...intervened.map((node) => network[node])].map(selectJoint), evidence, interventions];
}

/**
 * Answer several queries, each [network, evidence, interventions], from the same number of batches.
 *
 * This generator yields nothing where it may be paused, and preliminary answers when it has some.
 * It returns the final answers, which depend only on the queries.
 */
function* answerQueries(originalQueries) {
  const queries = originalQueries.map(addLagCorrelations);
  const isLinear = ({ sigmas, transform, terms }) => sigmas && !transform && terms.every((term) => term.slopes && !term.transform && !term.bounds);
  const addFixedNodes = (answer, q) => {
    const [network, evidence, interventions] = queries[q];
    for (const [node, value] of [...evidence, ...interventions]) {
      const { cutpoints, intercepts } = network[node];
      const means = hasLevels(network[node]) ? [0, ...(cutpoints ?? intercepts[0])].map((_, k) => Number(k === value)) : [value];
      answer[node] = { means, errors: means.map(() => 0), std: 0, isFixed: true };
    }
    return answer.slice(0, originalQueries[q][0].length);
  };
  if (queries.every(([network]) => network.every(isLinear))) {
    return queries.map((query) => solveLinearGaussian(...query)).map(addFixedNodes);
  }
  const samplers = queries.map((query) => new Sampler(...query));
  for (let count = SAMPLER.previewBatches; ; count = Math.max(SAMPLER.minBatches, 2 * count)) {
    for (const sampler of samplers) yield* sampler.addBatches(count);
    const answers = samplers.map((sampler) => sampler.poolBatches(count)).map(addFixedNodes);
    const isPrecise = answers.every((answer) => computeMaxError(answer) <= SAMPLER.targetError);
    const isExhausted = count === SAMPLER.maxBatches || computeSum(samplers, (s) => s.evaluationCount) > SAMPLER.maxEvaluations;
    if (count >= SAMPLER.minBatches && (isPrecise || isExhausted)) return answers;
    yield answers;
  }
}

/** Return a node's `second` estimate minus its `first`. Their common noise makes the error small. */
function subtractEstimates(first, second) {
  const means = second.means.map((mean, k) => mean - first.means[k]);
  const errors = means.map((_, k) =>
    first.jackknifeMeans && second.jackknifeMeans
      ? computeJackknifeError(second.jackknifeMeans[k].map((x, b) => x - first.jackknifeMeans[k][b]))
      : first.errors[k] + second.errors[k]);
  return { means, errors };
}
