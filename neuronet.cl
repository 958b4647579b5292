// All the math of NeuroNet for Python. OpenCL C 1.2, float32 only. docs/architecture.md explains how it is run.
//
// An operation is a function of one item, declared with its arguments by OPERATION. The host reads those
// declarations, so their order and their In/Out/InOut types are the only statement of an operation's interface.
// An item of a TEAM_OPERATION is shared by a whole work-group.
// The one kernel, RunOperations at the end, runs lists of operations from a plan.
//
// Build options:
//   LANES    floats in a `real`: 8 or 16 on a CPU, 1 on a GPU
//   ROWS     rows of a product's register tile
//   VECTORS  `real`s in each of those rows: 1 or 2
//   GROUP    work-items in a group: 1 on a CPU, 64 on a GPU
//
// Gradients point downhill, and updates are added.

// ---------------------------------------------------------------------------------------------------------------------
// Addresses and operations (engine/operations.py)
// ---------------------------------------------------------------------------------------------------------------------

// An address holds its space in the top two bits and an offset in floats below them. 0 is an absent operand.
typedef uint In;
typedef uint Out;
typedef uint InOut;

#define SPACES global float *memory, global float *scratch, global float *plan, local float *shared
#define PASS memory, scratch, plan, shared
#define AT(address) (((address) >> 30 == 1 ? memory : (address) >> 30 == 2 ? scratch : plan) + ((address) & 0x3FFFFFFF))
#define INLINE static inline __attribute__((always_inline))
#define APART static __attribute__((noinline))
#define UNROLL _Pragma("unroll")
#define LOOP _Pragma("unroll 1")

#define MEMBER (GROUP == 1 ? 0 : (int)get_local_id(0))
#define OPERATION(Name, fields) DECLARE(Name, fields, MEMBER, GROUP)
#define TEAM_OPERATION(Name, fields) DECLARE(Name, fields, 0, 1)
#define DECLARE(Name, fields, start, stride)                                          \
    typedef struct { fields } Name##Arguments;                                        \
    INLINE void Name##Item(SPACES, const Name##Arguments *a, int item);               \
    APART void Name(SPACES, global const int *words, int first, int last) {           \
        const Name##Arguments arguments = *(global const Name##Arguments *)words;     \
        LOOP for (int item = first + start; item < last; item += stride)              \
            Name##Item(PASS, &arguments, item);                                       \
    }                                                                                 \
    INLINE void Name##Item(SPACES, const Name##Arguments *a, int item)

// Takes the fastest-changing index, of `size` values, off a flat one.
INLINE int take(int *flat, int size) {
    if (size == 1) return 0;
    const int rest = (uint)*flat / (uint)size, index = *flat - rest * size;
    *flat = rest;
    return index;
}

INLINE int tiles(int size, int tile) { return (size + tile - 1) / tile; }

// ---------------------------------------------------------------------------------------------------------------------
// Vectors
// ---------------------------------------------------------------------------------------------------------------------

#define JOIN_(a, b) a##b
#define JOIN(a, b) JOIN_(a, b)

// Every buffer ends in LANES spare floats, so `peek` may read a whole vector where only its first lanes matter.
#if LANES == 1
#define WIDE(name) name
#define peek(p) (*(p))
#define poke(p, v) (*(p) = (v))
#else
#define WIDE(name) JOIN(name, LANES)
#define peek(p) WIDE(vload)(0, p)
#define poke(p, v) WIDE(vstore)(v, 0, p)
#endif

typedef WIDE(float) real;
typedef WIDE(uint) bits;

// A step sweeps more arrays at once than a CPU's own prefetcher follows, and OpenCL's `prefetch` does nothing there.
#ifdef PREFETCH
#define expect(p) __builtin_prefetch((const void *)(size_t)(p))
#else
#define expect(p) (void)0
#endif
#define AHEAD 128  // floats

INLINE real sweep(global const float *p) {
    expect(p + AHEAD);
    return peek(p);
}

#if LANES == 16
#define FOLD(f, v) fold8_##f(f(v.lo, v.hi))
#elif LANES == 8
#define FOLD(f, v) fold8_##f(v)
#else
#define FOLD(f, v) v
#endif

// Unlike fmax and fmin, these are one instruction. They pass on a NaN in `a`.
#define larger(a, b) ((b) > (a) ? (b) : (a))
#define smaller(a, b) ((b) < (a) ? (b) : (a))
#define plus(a, b) ((a) + (b))
#define FOLDS(f)                                                                                \
    INLINE float fold4_##f(float4 v) { const float2 h = f(v.lo, v.hi); return f(h.x, h.y); }   \
    INLINE float fold8_##f(float8 v) { return fold4_##f(f(v.lo, v.hi)); }
FOLDS(plus)
FOLDS(larger)
FOLDS(smaller)

INLINE float total(real v) { return FOLD(plus, v); }
INLINE float largest(real v) { return FOLD(larger, v); }
INLINE float smallest(real v) { return FOLD(smaller, v); }
INLINE real limit(real v, real low, real high) { v = larger(v, low); return smaller(v, high); }

constant float LANE_NUMBERS[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
#define LANE peek(LANE_NUMBERS)

// The first n lanes of v, and `rest` in the others.
INLINE real first_lanes(real v, int n, float rest) {
    if (n >= LANES) return v;
    return LANE < (float)n ? v : (real)rest;
}

INLINE void store(global float *p, int n, real v) {
    if (LANES == 1 || n >= LANES) { poke(p, v); return; }
#if LANES == 16
    if (n & 8) { vstore8(v.lo, 0, p); p += 8; v.lo = v.hi; }
#endif
#if LANES >= 8
    if (n & 4) { vstore4(v.s0123, 0, p); p += 4; v.s0123 = v.s4567; }
    if (n & 2) { vstore2(v.s01, 0, p); p += 2; v.s01 = v.s23; }
    if (n & 1) *p = v.s0;
#endif
}

#define EACH_VECTOR(i, size) for (int i = 0; i < (size); i += LANES)

// Products of every `stride`-th vector, from float `i` on.
INLINE real products(global const float *x, global const float *y, int size, int i, int stride) {
    real sum = 0;
    for (; i + LANES <= size; i += stride * LANES) sum += peek(x + i) * peek(y + i);
    if (i < size) sum += first_lanes(peek(x + i) * peek(y + i), size - i, 0);
    return sum;
}

INLINE float inner(global const float *x, global const float *y, int size) { return total(products(x, y, size, 0, 1)); }

// A team deals a row's vectors out to its members, and folds their results through local memory.
#define EACH_OWN_VECTOR(i, size) for (int i = MEMBER * LANES; i < (size); i += GROUP * LANES)
#define TEAM_FOLD(name, f)                                                                 \
    INLINE float team_##name(local float *shared, real v) {                                \
        if (GROUP == 1) return name(v);                                                    \
        shared[MEMBER] = name(v);                                                          \
        LOOP for (int reach = GROUP / 2; reach; reach /= 2) {                              \
            barrier(CLK_LOCAL_MEM_FENCE);                                                  \
            if (MEMBER < reach) shared[MEMBER] = f(shared[MEMBER], shared[MEMBER + reach]); \
        }                                                                                  \
        barrier(CLK_LOCAL_MEM_FENCE);                                                      \
        const float result = shared[0];                                                    \
        barrier(CLK_LOCAL_MEM_FENCE);                                                      \
        return result;                                                                     \
    }
TEAM_FOLD(total, plus)
TEAM_FOLD(largest, larger)
TEAM_FOLD(smallest, smaller)

INLINE float team_inner(local float *shared, global const float *x, global const float *y, int size) {
    return team_total(shared, products(x, y, size, MEMBER * LANES, GROUP));
}

INLINE float team_mean(local float *shared, global const float *x, int size) {
    real sum = 0;
    EACH_OWN_VECTOR(i, size) sum += first_lanes(peek(x + i), size - i, 0);
    return team_total(shared, sum) / size;
}

// ---------------------------------------------------------------------------------------------------------------------
// Activations and their backward rule
// ---------------------------------------------------------------------------------------------------------------------

enum { UNCLIPPED = -2, NONE, TANH, SIGMOID, LRELU, SOFTPLUS, GELU, MINUS_SOFTPLUS, ELU };
#define GRADIENT_LIMIT 0.01f
#define MIN_VALUE (-3.4e37f)

// e^x = scale * (1 + the result), for x in [-87, 88]. The built-in functions are several times slower on CPUs.
INLINE real exp_parts(real x, real *scale) {
    const real shifted = fma(x, (real)1.44269504f, (real)12583039.0f);  // 1.5 * 2^23 + 127: rounds, and adds the bias
    const real n = shifted - 12583039.0f;
    const real r = fma(n, (real)2.12194440e-4f, fma(n, (real)-0.693359375f, x));
    *scale = WIDE(as_float)(WIDE(as_uint)(shifted) << 23);
    const real tail = (((1.38825217e-3f * r + 8.3665191e-3f) * r + 4.16671998e-2f) * r + 0.166665436f) * r + 0.49999998f;
    return tail * r * r + r;
}

INLINE real exponential(real x) {
    real scale;
    const real rest = exp_parts(limit(x, -87.0f, 88.0f), &scale);
    return scale * rest + scale;
}

INLINE real exp_minus_one(real x) {
    real scale;
    const real rest = exp_parts(limit(x, -40.0f, 40.0f), &scale);
    return scale * rest + (scale - 1.0f);
}

INLINE real sigmoid(real x) {
    real scale;
    const real rest = exp_parts(limit(-x, -20.0f, 20.0f), &scale);
    return 1.0f / (scale * rest + scale + 1.0f);
}

INLINE real softplus(real x) {
    // ln(1 + e) = 2 atanh(s), with s at most 1/3
    const real e = exponential(-fabs(x)), s = e / (2.0f + e), q = s * s;
    const real series = (((0.280244648f * q + 0.2799914f) * q + 0.400216991f) * q + 0.666664131f) * q + 2.0f;
    return larger(x, (real)0) + s * series;
}

INLINE real activate(real x, int activation) {
    switch (activation) {
        case TANH: { const real e = exp_minus_one(2.0f * x); return e / (e + 2.0f); }
        case SIGMOID: return sigmoid(x);
        case LRELU: return x < 0.0f ? 0.01f * x : x;
        case SOFTPLUS: return softplus(x);
        case GELU: return x * sigmoid(1.702f * x);
        case MINUS_SOFTPLUS: return -softplus(x);
        case ELU: return x < 0.0f ? exp_minus_one(x) : x;
        default: return x;
    }
}

INLINE real clip(real g) { return limit(g, -GRADIENT_LIMIT, GRADIENT_LIMIT); }

// The library's D: from a gradient at the output y to the one before the activation, clipped.
INLINE real deactivate(real g, real y, int activation) {
    switch (activation) {
        case UNCLIPPED: return g;
        case TANH: g = limit(g, -1.0f - y, 1.0f - y) * (1.0f - y * y); break;
        case SIGMOID: g = limit(g, -y, 1.0f - y) * y * (1.0f - y); break;
        case LRELU: g = y < 0.0f ? 0.01f * g : g; break;
        case SOFTPLUS: g *= -exp_minus_one(-y); break;
        case GELU: g = y < 0.9f ? g * sigmoid(5.0f * y) : g; break;  // the library's stand-in for the derivative
        case MINUS_SOFTPLUS: g *= exp_minus_one(y); break;
        case ELU: g = y < 0.0f ? g * (y + 1.0f) : g; break;
    }
    return clip(g);
}

// ---------------------------------------------------------------------------------------------------------------------
// Random numbers: a hash of the step's key, the operation's salt and the element's number
// ---------------------------------------------------------------------------------------------------------------------

#define SCRAMBLE(x) (x ^= x >> 16, x *= 0x21F0AAADu, x ^= x >> 15, x *= 0x735A2D97u, x ^= x >> 15)

typedef struct { In key; int salt; } Dice;

INLINE uint roll(SPACES, Dice dice, uint number) {
    uint x = dice.salt * 0x9E3779B9u + number;
    SCRAMBLE(x);
    x ^= *(global const uint *)AT(dice.key);
    return SCRAMBLE(x);
}

INLINE real uniform(uint key, int first) {  // in (0, 1)
    bits x = (WIDE(convert_uint)(LANE) + (uint)first) * 0x9E3779B9u + key;
    SCRAMBLE(x);
    return (WIDE(convert_float)(x >> 9) + 0.5f) * 0x1p-23f;
}

INLINE real gaussian(SPACES, Dice dice, int first) {
    return sqrt(-2.0f * log(uniform(roll(PASS, dice, 0), first))) * cospi(2.0f * uniform(roll(PASS, dice, 1), first));
}

// An item is a vector.
OPERATION(Gaussian, Out y; int size; Dice dice;) {
    store(AT(a->y) + item * LANES, a->size - item * LANES, gaussian(PASS, a->dice, item * LANES));
}

// Exactly `count` places of each row get `chosen`: those that a random permutation (a Feistel network) puts first.
// An item is a vector of a row.
OPERATION(RandomMask, Out y; int size; int count; float chosen; float others; Dice dice;) {
    const int i = take(&item, tiles(a->size, LANES)) * LANES;
    const uint key = roll(PASS, a->dice, item), size = a->size, width = (33 - clz(size)) / 2, low = (1u << width) - 1;
    bits place = min(WIDE(convert_uint)(LANE) + (uint)i, (bits)(size - 1)), found = size;
    do {  // the network permutes a power of 4, so each lane repeats it until it lands inside the row
        for (uint round = 0; round < 6; round++) {
            bits mixed = key + (((place & low) << 3) | round) * 0x9E3779B9u;
            place = ((place & low) << width) | (((place >> width) ^ SCRAMBLE(mixed)) & low);
        }
        found = found < size ? found : place;
    } while (largest(found < size ? (real)0 : (real)1) > 0.0f);
    store(AT(a->y) + item * a->size + i, a->size - i, found < (uint)a->count ? (real)a->chosen : (real)a->others);
}

// ---------------------------------------------------------------------------------------------------------------------
// Optimizers (engine/learning.py)
// ---------------------------------------------------------------------------------------------------------------------

enum { SGD, ADAM, LS, ADAM_MINI };

// Weights, then their first and second moments, `plane` floats apart. Absent when nothing is to be updated.
// `step` is the rate with Adam's bias correction; for LS it is negative while the sums only grow.
typedef struct { InOut weights; int plane; int rule; int decays; In step; } Learner;

// Updates one vector of weights and returns it. `square` is what LS and ADAM_MINI put into the second moment.
INLINE real learn(SPACES, Learner learner, int i, real gradient, real square) {
    global float *weight = AT(learner.weights) + i, *first = weight + learner.plane, *second = first + learner.plane;
    const float step = *AT(learner.step);
    real w = sweep(weight), m = sweep(first), v = sweep(second);
    if (learner.rule == ADAM || learner.rule == ADAM_MINI) {
        if (learner.rule == ADAM) {
            gradient = clip(gradient);
            square = gradient * gradient;
        }
        m = 0.9f * m + (1.0f - 0.9f) * gradient;
        v = 0.999f * v + (1.0f - 0.999f) * square;
        real change = m / (sqrt(v) + 1e-16f);
        if (learner.decays) change -= 1e-4f * ((w == 0.0f ? w : copysign((real)1, w)) + w);
        w += step * change;
    } else if (learner.rule == SGD) {
        m = step * gradient + 0.9f * m;
        w += m;
    } else {
        m += gradient;
        v += square;
        if (step >= 0.0f) {
            w += step * (m / (v + 1e-37f));
            m = v = 0;
        }
    }
    poke(weight, w);
    poke(first, m);
    poke(second, v);
    return w;
}

// For a weight that is an output's only one, with a constant input.
INLINE real learn_alone(SPACES, Learner learner, int i, real gradient) {
    return learn(PASS, learner, i, gradient, learner.rule == LS ? (real)1 : gradient * gradient);
}

OPERATION(UpdateWeights, In gradient; In squares; int size; Learner learner;) {
    const int i = item * LANES, n = a->size - i;
    const real square = a->squares ? first_lanes(peek(AT(a->squares) + i), n, 0) : (real)0;
    learn(PASS, a->learner, i, first_lanes(peek(AT(a->gradient) + i), n, 0), square);
}

// A CParams: value = activation(w0 + w1), w1 lying `twin` floats after w0. Equal twins stay equal, and are stored once.
typedef struct { InOut value; int activation; int twin; Learner learner; } Params;

INLINE void params_learn(SPACES, Params params, int i, real value, real gradient) {
    gradient = deactivate(gradient, value, params.activation);
    real sum = 0;
    LOOP for (int place = params.twin; ; place = 0) {
        sum += learn_alone(PASS, params.learner, i + place, gradient);
        if (!place) break;
    }
    poke(AT(params.value) + i, activate(params.twin ? sum : sum + sum, params.activation));
}

OPERATION(UpdateParams, In gradient; int size; Params params;) {
    const int i = item * LANES;
    const real gradient = first_lanes(peek(AT(a->gradient) + i), a->size - i, 0);
    params_learn(PASS, a->params, i, peek(AT(a->params.value) + i), gradient);
}

// ---------------------------------------------------------------------------------------------------------------------
// Element by element (engine/nodes/elementwise.py). An item is a vector.
// ---------------------------------------------------------------------------------------------------------------------

typedef struct { In x; float weight; } Term;

INLINE real add_terms(SPACES, const Term *terms, int i) {
    real sum = terms[0].weight * peek(AT(terms[0].x) + i);
    if (terms[1].x) sum += terms[1].weight * peek(AT(terms[1].x) + i);
    if (terms[2].x) sum += terms[2].weight * peek(AT(terms[2].x) + i);
    return sum;
}

OPERATION(Sum, Term terms[3]; Out y; int size; int activation;) {
    const int i = item * LANES;
    store(AT(a->y) + i, a->size - i, activate(add_terms(PASS, a->terms, i), a->activation));
}

OPERATION(DeActivation, Term terms[3]; In y; Out dx; int size; int activation;) {
    const int i = item * LANES;
    const real y = a->y ? peek(AT(a->y) + i) : (real)0;
    store(AT(a->dx) + i, a->size - i, deactivate(add_terms(PASS, a->terms, i), y, a->activation));
}

OPERATION(ElementMult, In left; In right; Out y; int size;) {
    const int i = item * LANES;
    store(AT(a->y) + i, a->size - i, peek(AT(a->left) + i) * peek(AT(a->right) + i));
}

// The gradient of the cross-entropy at a softmax's output.
OPERATION(CrossEntropyGrad, In target; In y; Out dy; int size;) {
    const int i = item * LANES;
    const real y = peek(AT(a->y) + i);
    store(AT(a->dy) + i, a->size - i, y > 0.0f ? peek(AT(a->target) + i) / y : (real)0);
}

// x is [streams][2][size]: means, then log-variances.
OPERATION(VAE, In x; In noise; Out y; int size;) {
    const int i = take(&item, tiles(a->size, LANES)) * LANES, place = item * a->size + i;
    global const float *x = AT(a->x) + 2 * item * a->size + i;
    const real noise = a->noise ? peek(AT(a->noise) + place) * exponential(0.5f * peek(x + a->size)) : (real)0;
    store(AT(a->y) + place, a->size - i, peek(x) + noise);
}

OPERATION(VAEGrad, In x; In noise; In dy; Out dx; int size; float divergence_weight;) {
    const int i = take(&item, tiles(a->size, LANES)) * LANES, place = item * a->size + i, from = place + item * a->size;
    const real g = peek(AT(a->dy) + place), log_variance = peek(AT(a->x) + from + a->size);
    const real noise = a->noise ? peek(AT(a->noise) + place) * exponential(0.5f * log_variance) : (real)0;
    store(AT(a->dx) + from, a->size - i, g - a->divergence_weight * peek(AT(a->x) + from));
    store(AT(a->dx) + from + a->size, a->size - i, 0.5f * (g * noise - a->divergence_weight * exp_minus_one(log_variance)));
}

// Sines in the even columns, cosines in the odd. Trained weights have seen these float32 roundings, in this order.
OPERATION(TimeCode, In times; In periods; In octaves; Out y; int width;) {
    const int i = take(&item, tiles(a->width, LANES)) * LANES;
    const real phase = AT(a->times)[item] / first_lanes(peek(AT(a->periods) + i), a->width - i, 1) * M_PI_F;
    real cosine;
    const real sine = sincos(phase * peek(AT(a->octaves) + i), &cosine);
    store(AT(a->y) + item * a->width + i, a->width - i, ((WIDE(convert_int)(LANE) + i) & 1) != 0 ? cosine : sine);
}

// ---------------------------------------------------------------------------------------------------------------------
// Moving data (engine/views.py, engine/nodes/movement.py)
// ---------------------------------------------------------------------------------------------------------------------

typedef struct { int size; int x; int y; } CopyAxis;

INLINE void walk(const CopyAxis *axis, int index, global const float **x, global float **y) {
    *x += index * axis->x;
    *y += index * axis->y;
}

// y is contiguous along axis 0. An item is `run` floats of it.
OPERATION(Copy, In x; Out y; int run; CopyAxis axes[4];) {
    global const float *x = AT(a->x);
    global float *y = AT(a->y);
    const int first = take(&item, tiles(a->axes[0].size, a->run)) * a->run, last = min(first + a->run, a->axes[0].size);
    UNROLL for (int axis = 1; axis < 4; axis++) walk(a->axes + axis, take(&item, a->axes[axis].size), &x, &y);
    if (a->axes[0].x == 1)
        for (int i = first; i < last; i += LANES) store(y + i, last - i, peek(x + i));
    else
        for (int i = first; i < last; i++) y[i] = x[i * a->axes[0].x];
}

// y is contiguous along axis 0, x along axis 1. An item is a square of LANES by LANES, turned in registers.
OPERATION(Transpose, In x; Out y; CopyAxis axes[4];) {
    global const float *x = AT(a->x);
    global float *y = AT(a->y);
    const int row = take(&item, tiles(a->axes[0].size, LANES)) * LANES, rows = a->axes[0].size - row;
    const int column = take(&item, tiles(a->axes[1].size, LANES)) * LANES, columns = a->axes[1].size - column;
    walk(a->axes, row, &x, &y);
    walk(a->axes + 1, column, &x, &y);
    UNROLL for (int axis = 2; axis < 4; axis++) walk(a->axes + axis, take(&item, a->axes[axis].size), &x, &y);
    real square[LANES];
    UNROLL for (int i = 0; i < LANES; i++) square[i] = peek(x + min(i, rows - 1) * a->axes[0].x);
#if LANES > 1
    UNROLL for (int round = 1; round < LANES; round *= 2) {
        real dealt[LANES];
        UNROLL for (int i = 0; i < LANES / 2; i++) {
            dealt[i] = (real)(square[2 * i].even, square[2 * i + 1].even);
            dealt[i + LANES / 2] = (real)(square[2 * i].odd, square[2 * i + 1].odd);
        }
        UNROLL for (int i = 0; i < LANES; i++) square[i] = dealt[i];
    }
#endif
    UNROLL for (int i = 0; i < LANES; i++)
        if (i < columns) store(y + i * a->axes[1].y, rows, square[i]);
}

// y[i] is the sum of x at sources[starts[i]] ... sources[starts[i + 1] - 1]: a fixed sparse map. An item is an output.
OPERATION(Gather, In x; In starts; In sources; Out y; int inputs; int outputs;) {
    int row = item;
    const int i = take(&row, a->outputs);
    global const int *starts = (global const int *)AT(a->starts), *sources = (global const int *)AT(a->sources);
    float sum = 0;
    LOOP for (int j = starts[i]; j < starts[i + 1]; j++) sum += AT(a->x)[row * a->inputs + sources[j]];
    AT(a->y)[item] = sum;
}

// Each of `slots` picks one of the `rows` of its own table. Indexes are floats. An item is a slot.
OPERATION(PickRows, In x; In indexes; Out y; int rows; int slots; int width;) {
    global const float *x = AT(a->x) + (item / a->slots * a->rows + (int)AT(a->indexes)[item]) * a->width;
    EACH_VECTOR(i, a->width) store(AT(a->y) + item * a->width + i, a->width - i, peek(x + i));
}

// The first slot from `slot` on that holds `wanted`, or `slots`.
INLINE int find(global const float *indexes, int slot, int slots, int wanted) {
    for (; slot < slots; slot += LANES) {
        const real matches = peek(indexes + slot) == (float)wanted ? (real)1 : (real)0;
        if (slots <= LANES || largest(matches) > 0.0f)
            for (int i = slot; i < min(slot + LANES, slots); i++)
                if (indexes[i] == (float)wanted) return i;
    }
    return slots;
}

// An item is a row of a table: it collects from the slots that picked it, in their order.
OPERATION(PickRowsGrad, In dy; In indexes; Out dx; int rows; int slots; int width;) {
    global float *dx = AT(a->dx) + item * a->width;
    const int row = take(&item, a->rows);
    global const float *indexes = AT(a->indexes) + item * a->slots, *dy = AT(a->dy) + item * a->slots * a->width;
    EACH_VECTOR(i, a->width) store(dx + i, a->width - i, 0);
    for (int slot = -1; (slot = find(indexes, slot + 1, a->slots, row)) < a->slots;) {
        int i = 0;
        for (; i + LANES <= a->width; i += LANES) poke(dx + i, peek(dx + i) + peek(dy + slot * a->width + i));
        for (; i < a->width; i++) dx[i] += dy[slot * a->width + i];
    }
}

// The five views of STFS: all of x, the chosen rows, the other rows, the chosen columns, the other columns.
INLINE real view_mask(int view, float row, real column) {
    const real mask = view < 3 ? (real)row : column;
    return view == 0 ? (real)1 : view % 2 ? mask : 1.0f - mask;
}

// An item is a vector of the input. Backward, the views are summed into it.
OPERATION(STFS, In source; In row_mask; In column_mask; Out result; int rows; int width; int backward;) {
    const int i = take(&item, tiles(a->width, LANES)) * LANES, stream = item / a->rows, size = a->rows * a->width;
    const int place = item * a->width + i, first_view = place + 4 * stream * size;
    real sum = 0;
    for (int view = 0; view < 5; view++) {
        const real mask = view_mask(view, AT(a->row_mask)[item], peek(AT(a->column_mask) + stream * a->width + i));
        if (a->backward) sum += mask * peek(AT(a->source) + first_view + view * size);
        else store(AT(a->result) + first_view + view * size, a->width - i, mask * peek(AT(a->source) + place));
    }
    if (a->backward) store(AT(a->result) + place, a->width - i, sum);
}

// ---------------------------------------------------------------------------------------------------------------------
// Row by row (engine/nodes/rows.py). An item is a row unless stated.
// ---------------------------------------------------------------------------------------------------------------------

// The library's normalization: less the mean, and divided by the variance itself if that is above 1.
// The `standard` one divides by the deviation, unless that is 0.
TEAM_OPERATION(Normalize, In x; Out y; Out divisors; int width; int standard;) {
    global const float *x = AT(a->x) + item * a->width;
    const float centre = team_mean(shared, x, a->width);
    real squares = 0;
    EACH_OWN_VECTOR(i, a->width) {
        const real d = first_lanes(peek(x + i) - centre, a->width - i, 0);
        squares += d * d;
    }
    const float variance = team_total(shared, squares) / max(a->width - !a->standard, 1);
    const float divisor = a->standard && variance > 0.0f ? sqrt(variance) : larger(variance, 1.0f);
    if (!MEMBER) AT(a->divisors)[item] = divisor;
    EACH_OWN_VECTOR(i, a->width) store(AT(a->y) + item * a->width + i, a->width - i, (peek(x + i) - centre) / divisor);
}

TEAM_OPERATION(NormalizeGrad, In y; In divisors; In dy; Out dx; int width; int standard;) {
    global const float *y = AT(a->y) + item * a->width, *dy = AT(a->dy) + item * a->width;
    const float centre = team_mean(shared, dy, a->width), divisor = AT(a->divisors)[item];
    const float pull = a->standard ? 1.0f / (a->width * divisor) : divisor > 1.0f ? 2.0f / (a->width - 1) : 0.0f;
    const float along = pull > 0.0f ? pull * team_inner(shared, y, dy, a->width) : 0.0f;
    EACH_OWN_VECTOR(i, a->width)
        store(AT(a->dx) + item * a->width + i, a->width - i, (peek(dy + i) - centre) / divisor - along * peek(y + i));
}

// With a `diagonal`, the rows form square matrices: row r adds diagonal[r] to its column r, and if `masked` sees only
// the columns from r on. An input of MIN_VALUE or less is masked too.
INLINE real softmax_input(global const float *x, int i, int width, float own, float bias, float first_seen) {
    const real column = LANE + (float)i, value = peek(x + i) + (column == own ? (real)bias : (real)0);
    return column >= first_seen && column < (float)width ? value : (real)MIN_VALUE;
}

INLINE real softmax_term(real x, float top) {
    return x <= MIN_VALUE || x - top < -80.0f ? (real)0 : exponential(x - top);
}

// With `undivided`, a row whose exponentials sum to 1 or less keeps them as they are, and is marked there.
TEAM_OPERATION(SoftMax, In x; In diagonal; Out y; Out undivided; int width; int masked;) {
    global const float *x = AT(a->x) + item * a->width;
    global float *y = AT(a->y) + item * a->width;
    const int own = a->diagonal ? item % a->width : 0, whole = a->width / LANES * LANES;
    const float bias = a->diagonal ? AT(a->diagonal)[own] : 0.0f, first_seen = a->masked ? own : 0;
    real tops = MIN_VALUE, sum = 0, term = 0;
    EACH_OWN_VECTOR(i, a->width) {
        const real value = softmax_input(x, i, a->width, own, bias, first_seen);
        tops = larger(tops, value);
    }
    const float top = team_largest(shared, tops);
    EACH_OWN_VECTOR(i, a->width) {
        sum += term = softmax_term(softmax_input(x, i, a->width, own, bias, first_seen), top);
        if (i < whole) poke(y + i, term);
    }
    const float all = team_total(shared, sum);
    float scale = all == 0.0f ? 0.0f : 1.0f / all;
    if (a->undivided) {
        const float plain = largest(exponential((real)top));
        if (MEMBER == 0) AT(a->undivided)[item] = plain <= scale;
        scale = smaller(scale, plain);
    }
    EACH_OWN_VECTOR(i, whole) poke(y + i, peek(y + i) * scale);
    if (whole < a->width) store(y + whole, a->width - whole, term * scale);
}

TEAM_OPERATION(SoftMaxGrad, In y; In undivided; In dy; Out dx; int width;) {
    global const float *y = AT(a->y) + item * a->width, *dy = AT(a->dy) + item * a->width;
    const float expected = team_inner(shared, y, dy, a->width) * (a->undivided ? 1.0f - AT(a->undivided)[item] : 1.0f);
    EACH_OWN_VECTOR(i, a->width) store(AT(a->dx) + item * a->width + i, a->width - i, peek(y + i) * (peek(dy + i) - expected));
}

// The columns of a row's `count` largest values, largest first. A tie goes to the lower column.
TEAM_OPERATION(TopColumns, In x; Out indexes; int width; int count;) {
    global const float *x = AT(a->x) + item * a->width;
    float taken = INFINITY, taken_column = -1;
    for (int rank = 0; rank < a->count; rank++) {
        real best = -INFINITY, best_column = a->width - 1;
        EACH_OWN_VECTOR(i, a->width) {
            const real column = LANE + (float)i, value = first_lanes(peek(x + i), a->width - i, -INFINITY);
            const real left = value < taken || (value == taken && column > taken_column) ? value : (real)-INFINITY;
            best_column = left > best ? column : best_column;
            best = larger(best, left);
        }
        taken = team_largest(shared, best);
        taken_column = team_smallest(shared, best == taken ? best_column : (real)(a->width - 1));
        if (!MEMBER) AT(a->indexes)[item * a->count + rank] = taken_column;
    }
}

// Sums that start again every `run` columns; backward they run from the right. An item is a run.
OPERATION(RunningSum, In x; Out y; int width; int run; int backward;) {
    const int first = take(&item, tiles(a->width, a->run)) * a->run, count = min(a->run, a->width - first);
    float sum = 0;
    for (int i = 0; i < count; i++) {
        const int place = item * a->width + first + (a->backward ? count - 1 - i : i);
        AT(a->y)[place] = sum += AT(a->x)[place];
    }
}

// An item is a vector of a row.
OPERATION(ScalarToVector, In scalars; In x; Out y; int width; int run;) {
    const int first = take(&item, tiles(a->width, a->run)) * a->run, last = min(first + a->run, a->width);
    for (int i = first; i < last; i += LANES)
        store(AT(a->y) + item * a->width + i, last - i, AT(a->scalars)[item] * peek(AT(a->x) + item * a->width + i));
}

// An item is an output.
OPERATION(MaxPool, In x; Out y; int inputs; int outputs; int window; int step;) {
    int stream = item;
    const int first = take(&stream, a->outputs) * a->step;
    global const float *x = AT(a->x) + stream * a->inputs;
    float top = x[first];
    for (int i = first + 1; i < min(first + a->window, a->inputs); i++) top = larger(top, x[i]);
    AT(a->y)[item] = top;
}

// An item is an input. Every input that ties for a maximum gets that window's whole gradient.
OPERATION(MaxPoolGrad, In x; In y; In dy; Out dx; int inputs; int outputs; int window; int step;) {
    int stream = item;
    const int i = take(&stream, a->inputs);
    float sum = 0;
    for (int u = min(i / a->step, a->outputs - 1); u >= 0 && i < u * a->step + a->window; u--)
        if (AT(a->y)[stream * a->outputs + u] == AT(a->x)[item]) sum += AT(a->dy)[stream * a->outputs + u];
    AT(a->dx)[item] = sum;
}

// ---------------------------------------------------------------------------------------------------------------------
// Products (engine/views.py, engine/nodes/products.py)
// ---------------------------------------------------------------------------------------------------------------------

// y = activation(scale * sum(left * right) + bias). Each axis has a size and its stride in each operand.
typedef struct { int size; int left; int right; int bias; int y; } Axis;
typedef struct {
    In left; In right; In bias; Out y; float scale; int activation;
    Axis column; Axis row; Axis batch[3]; Axis sum; Axis outer_sum;
} Product;
typedef struct { global const float *left; global const float *right; global const float *bias; global float *y; } Corner;

INLINE void advance(Corner *corner, const Axis *axis, int index) {
    corner->left += index * axis->left;
    corner->right += index * axis->right;
    corner->bias += index * axis->bias;
    corner->y += index * axis->y;
}

INLINE Corner corner_of(SPACES, const Product *p, int column, int row, int batch) {
    Corner corner = {AT(p->left), AT(p->right), AT(p->bias), AT(p->y)};
    advance(&corner, &p->column, column);
    advance(&corner, &p->row, row);
    UNROLL for (int axis = 0; axis < 3; axis++) advance(&corner, p->batch + axis, take(&batch, p->batch[axis].size));
    return corner;
}

#define TILE_WIDTH (VECTORS * LANES)
#define IS_WIDE(columns) (VECTORS > 1 && (columns) > LANES)
#define EACH_IN_TILE(rows, vectors) UNROLL for (int r = 0; r < rows; r++) UNROLL for (int v = 0; v < vectors; v++)

// Adds `depth` outer products to a register tile. `rows` and `vectors` are constants wherever this is inlined.
INLINE void multiply(real tile[ROWS][VECTORS], const int rows, const int vectors, global const float *left, const int *offsets,
                     int left_step, global const float *right, int right_step, int depth) {
    LOOP for (int k = 0; k < depth; k++, left += left_step, right += right_step) {
        real strip[VECTORS];
        UNROLL for (int v = 0; v < vectors; v++) strip[v] = peek(right + v * LANES);
        EACH_IN_TILE(rows, vectors) tile[r][v] += left[offsets[r]] * strip[v];
    }
}

// The same for a tile of which only `columns` columns exist, so that nothing is read far past a buffer.
INLINE void multiply_part(real tile[ROWS][VECTORS], int columns, global const float *left, const int *offsets, int left_step,
                          global const float *right, int right_step, int depth) {
    if (IS_WIDE(columns)) multiply(tile, ROWS, VECTORS, left, offsets, left_step, right, right_step, depth);
    else multiply(tile, ROWS, 1, left, offsets, left_step, right, right_step, depth);
}

INLINE void store_strip(global float *y, int columns, const real *strip) {
    store(y, columns, strip[0]);
    if (IS_WIDE(columns)) store(y + LANES, columns - LANES, strip[VECTORS - 1]);
}

// A team's block of the result: its members' tiles, TEAM_COLUMNS of them side by side.
#define TEAM_COLUMNS (GROUP == 1 ? 1 : 16)
#define BLOCK_WIDTH (TEAM_COLUMNS * TILE_WIDTH)
#define BLOCK_HEIGHT (GROUP / TEAM_COLUMNS * ROWS)
#define STAGED 32
#define SHARED_FLOATS (GROUP == 1 ? 1 : (STAGED + 1) * (BLOCK_WIDTH + BLOCK_HEIGHT))

#if GROUP == 1
INLINE void tile_sums(real result[ROWS][VECTORS], const int rows, const int vectors, const Product *p, Corner corner, int used) {
    real tile[ROWS][VECTORS];
    int offsets[ROWS];
    UNROLL for (int r = 0; r < rows; r++) offsets[r] = min(r, used - 1) * p->row.left;
    EACH_IN_TILE(rows, vectors) tile[r][v] = 0;
    LOOP for (int j = 0; j < p->outer_sum.size; j++)
        multiply(tile, rows, vectors, corner.left + j * p->outer_sum.left, offsets, p->sum.left,
                 corner.right + j * p->outer_sum.right, p->sum.right, p->sum.size);
    EACH_IN_TILE(rows, vectors) result[r][v] = tile[r][v];
}

INLINE void block_sums(local float *shared, real tile[ROWS][VECTORS], const Product *p, Corner corner, int rows, int columns) {
    if (rows > 2 && IS_WIDE(columns)) tile_sums(tile, ROWS, VECTORS, p, corner, rows);
    else if (rows > 2) tile_sums(tile, ROWS, 1, p, corner, rows);
    else if (IS_WIDE(columns)) tile_sums(tile, 2, VECTORS, p, corner, rows);
    else tile_sums(tile, 2, 1, p, corner, rows);
}
#else
// The team copies STAGED steps of both operands to local memory, neighbours reading neighbouring floats.
INLINE void block_sums(local float *shared, real tile[ROWS][VECTORS], const Product *p, Corner corner, int rows, int columns) {
    local float *rights = shared, *lefts = shared + STAGED * BLOCK_WIDTH;
    const int row = MEMBER / TEAM_COLUMNS * ROWS, column = MEMBER % TEAM_COLUMNS, along_sum = p->sum.left == 1;
    EACH_IN_TILE(ROWS, VECTORS) tile[r][v] = 0;
    LOOP for (int j = 0; j < p->outer_sum.size; j++, advance(&corner, &p->outer_sum, 1))
        LOOP for (int first = 0; first < p->sum.size; first += STAGED) {
            const int depth = min(p->sum.size - first, STAGED);
            UNROLL for (int part = 0; part < STAGED * BLOCK_WIDTH; part += GROUP) {
                const int k = (part + MEMBER) / BLOCK_WIDTH, c = (part + MEMBER) % BLOCK_WIDTH;
                rights[part + MEMBER] = k < depth && c < columns ? corner.right[(first + k) * p->sum.right + c] : 0.0f;
            }
            UNROLL for (int part = 0; part < STAGED * BLOCK_HEIGHT; part += GROUP) {
                const int i = part + MEMBER;
                const int k = along_sum ? i % STAGED : i / BLOCK_HEIGHT, r = along_sum ? i / STAGED : i % BLOCK_HEIGHT;
                lefts[r * (STAGED + 1) + k] = k < depth && r < rows ? corner.left[(first + k) * p->sum.left + r * p->row.left] : 0.0f;
            }
            barrier(CLK_LOCAL_MEM_FENCE);
            for (int k = 0; k < depth; k++)
                EACH_IN_TILE(ROWS, VECTORS)
                    tile[r][v] += lefts[(row + r) * (STAGED + 1) + k] * rights[k * BLOCK_WIDTH + column + v * TEAM_COLUMNS];
            barrier(CLK_LOCAL_MEM_FENCE);
        }
}
#endif

// With a `learner` the result is the gradient of its weights, in whole vectors, and is applied instead of stored.
INLINE void multiply_block(SPACES, const Product *p, Learner learner, Corner corner, int rows, int columns) {
    const int own_row = MEMBER / TEAM_COLUMNS * ROWS, own_rows = min(rows - own_row, ROWS);
    real tile[ROWS][VECTORS];
    block_sums(shared, tile, p, corner, rows, columns);
    LOOP for (int v = 0; v < VECTORS; v++) {
        const int i = (MEMBER % TEAM_COLUMNS + v * TEAM_COLUMNS) * LANES;
        if (i >= columns) break;
        const real bias = p->bias ? peek(corner.bias + i) : (real)0;
        global float *y = corner.y + own_row * p->row.y + i;
#define EACH_OWN_ROW LOOP for (int r = 0; r < own_rows; r++, expect(y + 2 * TILE_WIDTH), y += p->row.y)
        if (learner.weights) EACH_OWN_ROW learn(PASS, learner, y - AT(p->y), p->scale * tile[r][v], 0);
        else if (p->activation == NONE && columns - i >= LANES) EACH_OWN_ROW poke(y, p->scale * tile[r][v] + bias);
        else EACH_OWN_ROW store(y, columns - i, activate(p->scale * tile[r][v] + bias, p->activation));
    }
}

// For `right`, `bias` and `y` contiguous along the columns.
// An item is one block's columns, down `height` rows, in each of `together` steps of the first batch axis.
TEAM_OPERATION(MatMul, Product product; Learner learner; int height; int together;) {
    const Product *p = &a->product;
    const int column = take(&item, tiles(p->column.size, BLOCK_WIDTH)) * BLOCK_WIDTH;
    const int first = take(&item, tiles(p->batch[0].size, a->together)) * a->together;
    const int top = take(&item, tiles(p->row.size, a->height)) * a->height, bottom = min(top + a->height, p->row.size);
    Corner start = corner_of(PASS, p, column, top, item * p->batch[0].size + first);
    LOOP for (int left = min(p->batch[0].size - first, a->together); left; left--, advance(&start, p->batch, 1)) {
        Corner corner = start;
        LOOP for (int row = top; row < bottom; row += BLOCK_HEIGHT, advance(&corner, &p->row, BLOCK_HEIGHT))
            multiply_block(PASS, p, a->learner, corner, bottom - row, p->column.size - column);
    }
}

// For `left` and `right` contiguous along the sum, with no outer sum. An item is LANES outputs along the columns.
OPERATION(DotProducts, Product product;) {
    const Product *p = &a->product;
    const int column = take(&item, tiles(p->column.size, LANES)) * LANES, columns = min(p->column.size - column, LANES);
    const int row = take(&item, p->row.size);
    Corner corner = corner_of(PASS, p, column, row, item);
    global float *y = corner.y;
    float sums[LANES];
    poke(sums, (real)0);
    LOOP for (int i = 0; i < columns; i++, advance(&corner, &p->column, 1))
        sums[i] = p->scale * inner(corner.left, corner.right, p->sum.size) + (p->bias ? *corner.bias : 0.0f);
    if (p->activation != NONE) poke(sums, activate(peek(sums), p->activation));
    LOOP for (int i = 0; i < columns; i++) y[i * p->column.y] = sums[i];
}

// ---------------------------------------------------------------------------------------------------------------------
// Running normalization and spiking neurons (engine/nodes/neurons.py)
// ---------------------------------------------------------------------------------------------------------------------

// Every element has its own statistics and parameters, so these are bound by memory. One operation therefore has both
// stages, each optional: the fusion pass only switches on two at once. An item is a vector, through all streams.

// `moments` is means then variances, `affine` scales then shifts, the second of each `row` floats after the first.
// With noise, z becomes z * shrink[stream] + sign(z) * push.
typedef struct { InOut moments; In affine; int row; In shrink; In push; } Norm;
typedef struct { real mean; real inverse_deviation; real scale; real shift; } NormValues;

INLINE NormValues norm_values(SPACES, Norm norm, int i) {
    NormValues values = {0, 1, 1, 0};
    if (norm.moments) {
        const real variance = sweep(AT(norm.moments) + norm.row + i), scale = sweep(AT(norm.affine) + i);
        values.mean = sweep(AT(norm.moments) + i);
        values.inverse_deviation = variance <= 0.0f ? (real)1 : 1.0f / sqrt(variance);
        values.scale = scale == 0.0f ? (real)1 : scale;
        values.shift = sweep(AT(norm.affine) + norm.row + i);
    }
    return values;
}

INLINE real standardise(SPACES, Norm norm, const NormValues *values, real x, int stream, int place) {
    const real z = (x - values->mean) * values->inverse_deviation;
    if (!norm.push) return z;
    return z * AT(norm.shrink)[stream] + (z == 0.0f ? z : copysign(peek(AT(norm.push) + place), z));
}

OPERATION(NormNoise, Out shrink; Out push; int size; Dice dice;) {
    const int i = take(&item, tiles(a->size, LANES)) * LANES, place = item * a->size + i;
    const float share = 0.01f * 0x1p-32f * roll(PASS, a->dice, 2 + item);
    if (i == 0) AT(a->shrink)[item] = sqrt(1.0f - share);
    store(AT(a->push) + place, a->size - i, sqrt(share) * fabs(gaussian(PASS, a->dice, place)));
}

INLINE real charge(real x, real gate, real potential) { return gate * x + (1.0f - gate) * potential; }

// -1, 0 or 1.
INLINE real FloatToSpike(real h, real level) {
    return fabs(h) >= level && h != 0.0f ? copysign((real)1, h) : (real)0;
}

// The surrogate for the spike's slope: 1 at the threshold, falling away from it.
INLINE real FloatToSpikeGrad(real h, real level) {
    const real distance = fabs(h) - level;
    return 1.0f / (1.0f + 4.0f * distance * distance);
}

// `counter` is the number of the first stream's sample; without it the statistics stay. Without `gates` the neuron
// has no membrane. A variance of 0 is stored as `no_variance`.
OPERATION(Neurons, In x; Out y; int size; int streams; Norm norm; In counter; float averaging; float no_variance;
          In levels; In gates; In before; Out after;) {
    const int i = item * LANES, n = a->size - i;
    global const float *x = AT(a->x);
    if (a->counter) {
        global float *means = AT(a->norm.moments) + i, *variances = means + a->norm.row;
        real centre = peek(means), variance = peek(variances);
        LOOP for (int stream = 0; stream < a->streams; stream++) {
            const float count = *AT(a->counter) + stream, share = 1.0f / smaller(count, a->averaging);
            const real sample = first_lanes(peek(x + stream * a->size + i), n, 0);
            centre += (sample - centre) * share;
            variance += ((sample - centre) * (sample - centre) - variance) * share;
            variance = variance <= 0.0f ? (real)a->no_variance : variance;
        }
        poke(means, centre);
        poke(variances, variance);
    }
    const NormValues norm = norm_values(PASS, a->norm, i);
    const real level = a->levels ? sweep(AT(a->levels) + i) : (real)0, gate = a->gates ? sweep(AT(a->gates) + i) : (real)1;
    LOOP for (int stream = 0, place = i; stream < a->streams; stream++, place += a->size) {
        real y = norm.scale * standardise(PASS, a->norm, &norm, sweep(x + place), stream, place) + norm.shift;
        if (a->levels) {
            const real h = a->gates ? charge(y, gate, sweep(AT(a->before) + place)) : y;
            if (a->gates) expect(AT(a->after) + place + AHEAD);
            y = FloatToSpike(h, level);
            if (a->gates) store(AT(a->after) + place, n, h - y * level);
        }
        expect(AT(a->y) + place + AHEAD);
        store(AT(a->y) + place, n, y);
    }
}

// The input gradient, with the backward rule of the `activation` that made x, and the update of every parameter.
// `borrowed` is a further gradient for the scales and shifts, from a RevIN that uses them.
OPERATION(NeuronsGrad, In x; In dy; Out dx; int size; int streams; int activation; Norm norm; Learner affine;
          In borrowed; Params levels; Params gates; In before;) {
    const int i = item * LANES, n = a->size - i;
    const NormValues norm = norm_values(PASS, a->norm, i);
    const real level = a->levels.value ? sweep(AT(a->levels.value) + i) : (real)0;
    const real gate = a->gates.value ? sweep(AT(a->gates.value) + i) : (real)1;
    real scale_gradient = 0, shift_gradient = 0, level_gradient = 0, gate_gradient = 0;
    LOOP for (int stream = 0, place = i; stream < a->streams; stream++, place += a->size) {
        const real x = sweep(AT(a->x) + place), z = standardise(PASS, a->norm, &norm, x, stream, place);
        real g = clip(sweep(AT(a->dy) + place));
        if (a->levels.value) {
            const real input = norm.scale * z + norm.shift, potential = a->gates.value ? sweep(AT(a->before) + place) : (real)0;
            const real h = charge(input, gate, potential);
            g *= FloatToSpikeGrad(h, level);
            level_gradient -= h == 0.0f ? h : copysign((real)1, h) * g;
            gate_gradient += g * (input - potential);
            g *= gate;
        }
        scale_gradient += g * z;
        shift_gradient += g;
        g *= norm.scale * norm.inverse_deviation;
        if (a->norm.push) g *= AT(a->norm.shrink)[stream];
        expect(AT(a->dx) + place + AHEAD);
        store(AT(a->dx) + place, n, deactivate(g, x, a->activation));
    }
    const float share = 1.0f / a->streams;
    if (a->affine.weights) {
        scale_gradient *= share;
        shift_gradient *= share;
        if (a->borrowed) {
            scale_gradient += peek(AT(a->borrowed) + i);
            shift_gradient += peek(AT(a->borrowed) + a->size + i);
        }
        poke(AT(a->affine.weights) + i, norm.scale);  // a stored 0 stands for 1
        learn_alone(PASS, a->affine, i, first_lanes(scale_gradient, n, 0));
        learn_alone(PASS, a->affine, a->norm.row + i, first_lanes(shift_gradient, n, 0));
    }
    if (a->levels.learner.weights) params_learn(PASS, a->levels, i, level, first_lanes(level_gradient * share, n, 0));
    if (a->gates.learner.weights) params_learn(PASS, a->gates, i, gate, first_lanes(gate_gradient * share, n, 0));
}

#define LEAST_SCALE 0.001f

// Element i undoes entry i modulo `entries` of a norm's table, with the values as they are stored. An item is an element.
OPERATION(RevIn, In x; In moments; In affine; Out y; int size; int entries; int row;) {
    const int entry = item % a->size % a->entries;
    global const float *moments = AT(a->moments) + entry, *affine = AT(a->affine) + entry;
    AT(a->y)[item] = sqrt(fmax(moments[a->row], 0.0f)) * (AT(a->x)[item] - affine[a->row]) / fmax(*affine, LEAST_SCALE) + *moments;
}

// An item is an entry. `borrowed` gets the gradients of the scales, then of the shifts.
OPERATION(RevInGrad, In x; In moments; In affine; In dy; Out dx; Out borrowed; int size; int entries; int row; int streams;) {
    const float scale = AT(a->affine)[item], shift = AT(a->affine)[a->row + item];
    const float slope = sqrt(fmax(AT(a->moments)[a->row + item], 0.0f)) / fmax(scale, LEAST_SCALE);
    float scale_gradient = 0, shift_gradient = 0;
    for (int stream = 0; stream < a->streams; stream++)
        for (int place = stream * a->size + item; place < (stream + 1) * a->size; place += a->entries) {
            const float g = AT(a->dx)[place] = AT(a->dy)[place] * slope;
            scale_gradient -= g * (AT(a->x)[place] - shift);
            shift_gradient -= g;
        }
    AT(a->borrowed)[item] = scale > LEAST_SCALE ? scale_gradient / (scale * a->streams) : 0.0f;
    AT(a->borrowed)[a->entries + item] = shift_gradient / a->streams;
}

// ---------------------------------------------------------------------------------------------------------------------
// SpikingBrain: gated linear attention, graphs and experts (engine/nodes/mixtures.py)
// ---------------------------------------------------------------------------------------------------------------------

// For each head, S[i][j] = gate[i] S[i][j] + k[i] v[j] and y[j] = sum of q[i] S[i][j]. An item is TILE_WIDTH columns.
OPERATION(GateLineAttention, In qkv; In gates; In before; Out after; Out y; int width;) {
    const int m = a->width, j = take(&item, tiles(m, TILE_WIDTH)) * TILE_WIDTH, vectors = IS_WIDE(m - j) ? 2 : 1;
    global const float *q = AT(a->qkv) + 3 * m * item, *k = q + m, *gates = AT(a->gates) + m * item;
    real values[VECTORS] = {0}, sums[VECTORS] = {0};
    UNROLL for (int v = 0; v < VECTORS; v++) if (v < vectors) values[v] = peek(k + m + j + v * LANES);
    LOOP for (int i = 0, place = item * m * m + j; i < m; i++, place += m)
        UNROLL for (int v = 0; v < VECTORS; v++) if (v < vectors) {
            const real state = gates[i] * peek(AT(a->before) + place + v * LANES) + k[i] * values[v];
            expect(AT(a->before) + place + v * LANES + m * m);
            store(AT(a->after) + place + v * LANES, m - j - v * LANES, state);
            sums[v] += q[i] * state;
        }
    store_strip(AT(a->y) + item * m + j, m - j, sums);
}

// `recalled[i]` is the sum over j of dy[j] and the old S[i][j]. An item is a head.
OPERATION(GateLineAttentionGrad, In qkv; In gates; In recalled; In dy; Out dqkv; Out dgates; int width;) {
    const int m = a->width;
    global const float *q = AT(a->qkv) + 3 * m * item, *k = q + m, *dy = AT(a->dy) + m * item;
    global float *dq = AT(a->dqkv) + 3 * m * item;
    const float seen = inner(dy, k + m, m), matched = inner(q, k, m);
    EACH_VECTOR(i, m) {
        const real recalled = peek(AT(a->recalled) + m * item + i);
        store(dq + i, m - i, peek(AT(a->gates) + m * item + i) * recalled + seen * peek(k + i));
        store(dq + m + i, m - i, seen * peek(q + i));
        store(dq + 2 * m + i, m - i, matched * peek(dy + i));
        store(AT(a->dgates) + m * item + i, m - i, peek(q + i) * recalled);
    }
}

// y[i][j] = sum over e of shares[e] sigmoid(queries[e][i] . keys[.][j]), without storing the graphs. An item is a tile.
OPERATION(GraphScores, In queries; In keys; In shares; Out y; int units; int width; int experts;) {
    const int column = take(&item, tiles(a->units, TILE_WIDTH)) * TILE_WIDTH, columns = a->units - column;
    const int row = take(&item, tiles(a->units, ROWS)) * ROWS, rows = min(a->units - row, ROWS);
    real mixed[ROWS][VECTORS], tile[ROWS][VECTORS];
    int offsets[ROWS];
    UNROLL for (int r = 0; r < ROWS; r++) offsets[r] = min(r, rows - 1) * a->width;
    EACH_IN_TILE(ROWS, VECTORS) mixed[r][v] = 0;
    LOOP for (int e = 0; e < a->experts; e++) {
        EACH_IN_TILE(ROWS, VECTORS) tile[r][v] = 0;
        multiply_part(tile, columns, AT(a->queries) + (e * a->units + row) * a->width, offsets, 1,
                      AT(a->keys) + item * a->width * a->units + column, a->units, a->width);
        const float share = AT(a->shares)[item * a->experts + e];
        EACH_IN_TILE(ROWS, VECTORS) mixed[r][v] += share * sigmoid(tile[r][v]);
    }
    LOOP for (int r = 0; r < rows; r++) store_strip(AT(a->y) + (item * a->units + row + r) * a->units + column, columns, mixed[r]);
}

// For each expert, the number of slots that chose it and then those slots. An item is an expert.
OPERATION(ExpertQueues, In indexes; Out queues; int slots; int room;) {
    global int *queue = (global int *)AT(a->queues) + item * a->room;
    int length = 0;
    for (int slot = -1; (slot = find(AT(a->indexes), slot + 1, a->slots, item)) < a->slots;)
        if (length + 1 < a->room) queue[++length] = slot;
    *queue = length;
}

// y[slot] = x[slot / sharing] times its expert's matrix. An item is TILE_WIDTH columns of every `parts`-th tile of a queue.
OPERATION(ExpertProduct, In x; In matrices; In queues; Out y; int room; int experts; int parts; int sharing; int depth; int width;) {
    const int expert = take(&item, a->experts), part = take(&item, a->parts), column = item * TILE_WIDTH;
    global const int *queue = (global const int *)AT(a->queues) + expert * a->room;
    LOOP for (int first = 1 + part * ROWS; first <= *queue; first += a->parts * ROWS) {
        real tile[ROWS][VECTORS];
        int offsets[ROWS];
        UNROLL for (int r = 0; r < ROWS; r++) offsets[r] = queue[min(first + r, *queue)] / a->sharing * a->depth;
        EACH_IN_TILE(ROWS, VECTORS) tile[r][v] = 0;
        multiply_part(tile, a->width - column, AT(a->x), offsets, 1, AT(a->matrices) + expert * a->depth * a->width + column,
                      a->width, a->depth);
        UNROLL for (int r = 0; r < ROWS; r++)
            if (first + r <= *queue) store_strip(AT(a->y) + queue[first + r] * a->width + column, a->width - column, tile[r]);
    }
}

// An item is a tile of one expert's matrix.
OPERATION(ExpertProductGrad, In x; In dy; In queues; Out dmatrices; int room; int experts; int sharing; int depth; int width;
          float scale;) {
    const int column = take(&item, tiles(a->width, TILE_WIDTH)) * TILE_WIDTH, expert = take(&item, a->experts);
    const int row = item * ROWS, rows = min(a->depth - row, ROWS);
    global const int *queue = (global const int *)AT(a->queues) + expert * a->room;
    real tile[ROWS][VECTORS];
    int offsets[ROWS];
    UNROLL for (int r = 0; r < ROWS; r++) offsets[r] = row + min(r, rows - 1);
    EACH_IN_TILE(ROWS, VECTORS) tile[r][v] = 0;
    LOOP for (int i = 1; i <= *queue; i++)
        multiply_part(tile, a->width - column, AT(a->x) + queue[i] / a->sharing * a->depth, offsets, 0,
                      AT(a->dy) + queue[i] * a->width + column, 0, 1);
    EACH_IN_TILE(ROWS, VECTORS) tile[r][v] *= a->scale;
    UNROLL for (int r = 0; r < ROWS; r++)
        if (r < rows) store_strip(AT(a->dmatrices) + (expert * a->depth + row + r) * a->width + column, a->width - column, tile[r]);
}

// ---------------------------------------------------------------------------------------------------------------------
// The classic classes: quantiles and attention scores (engine/nodes/classic.py)
// ---------------------------------------------------------------------------------------------------------------------

// cos(pi i x) in column i, or with `dy` its gradient. An item is a vector of a row.
OPERATION(Harmonics, In x; In dy; Out result; int width;) {
    const int i = take(&item, tiles(a->width, LANES)) * LANES, place = item * a->width + i, n = a->width - i;
    const real number = LANE + (float)i, turns = number * first_lanes(peek(AT(a->x) + place), n, 0);
    store(AT(a->result) + place, n, a->dy ? -M_PI_F * number * sinpi(turns) * peek(AT(a->dy) + place) : cospi(turns));
}

// The smaller of x and the ceiling, or with `dy` its gradient. An item is a vector.
OPERATION(AtMost, In x; In dy; Out result; int size; float ceiling;) {
    const int i = item * LANES;
    const real x = peek(AT(a->x) + i), ceiling = a->ceiling;
    store(AT(a->result) + i, a->size - i, a->dy ? (x < ceiling ? peek(AT(a->dy) + i) : (real)0) : smaller(x, ceiling));
}

// An item is a row.
OPERATION(Draw, In probabilities; Out y; int width; Dice dice;) {
    global const float *probabilities = AT(a->probabilities) + item * a->width;
    float left = 0x1p-32f * roll(PASS, a->dice, item);
    int drawn = 0;
    while (drawn < a->width - 1 && (left -= probabilities[drawn]) >= 0.0f) drawn++;
    EACH_VECTOR(i, a->width) store(AT(a->y) + item * a->width + i, a->width - i, LANE == (float)(drawn - i) ? (real)1 : (real)0);
}

INLINE float row_top(global const float *x, int width) {
    real tops = -INFINITY;
    EACH_VECTOR(i, width) {
        const real value = first_lanes(peek(x + i), width - i, -INFINITY);
        tops = larger(tops, value);
    }
    return largest(tops);
}

// The largest value that is not among a row's `count` largest. Each pass halves a range whose ends are values of the row.
INLINE float first_dropped(global const float *x, int width, int count, float high) {
    if (count >= width) return -INFINITY;
    real lows = INFINITY;
    EACH_VECTOR(i, width) {
        const real value = first_lanes(peek(x + i), width - i, INFINITY);
        lows = smaller(lows, value);
    }
    float low = smallest(lows);
    while (low < high) {
        const float centre = 0.5f * low + 0.5f * high, cut = centre >= low && centre < high ? centre : low;
        real found = 0, above = INFINITY, below = -INFINITY;
        EACH_VECTOR(i, width) {
            const real value = first_lanes(peek(x + i), width - i, -INFINITY);
            found += value > cut ? (real)1 : (real)0;
            above = value > cut ? smaller(above, value) : above;
            below = value > cut ? below : larger(below, value);
        }
        const int ahead = total(found);
        if (ahead == count) return largest(below);
        if (ahead > count) low = smallest(above);
        else high = largest(below);
    }
    return high;
}

// x * scale / the row's top (or 1, if that is 0) where x is kept, and a mask elsewhere. An item is a row.
OPERATION(SparseScores, In x; Out y; int width; int count; float scale;) {
    global const float *x = AT(a->x) + item * a->width;
    const float top = row_top(x, a->width), dropped = first_dropped(x, a->width, a->count, top);
    const float factor = a->scale / (top == 0.0f ? 1.0f : top);
    EACH_VECTOR(i, a->width) {
        const real value = peek(x + i);
        store(AT(a->y) + item * a->width + i, a->width - i, value <= dropped && value < top ? (real)MIN_VALUE : value * factor);
    }
}

// `dy` is 0 where y was masked. The values that tie for the top share its gradient as the divisor.
OPERATION(SparseScoresGrad, In x; In dy; Out dx; int width; float scale;) {
    global const float *x = AT(a->x) + item * a->width, *dy = AT(a->dy) + item * a->width;
    const float top = row_top(x, a->width), factor = a->scale / (top == 0.0f ? 1.0f : top);
    real ties = 0;
    EACH_VECTOR(i, a->width) ties += first_lanes(peek(x + i) == top ? (real)1 : (real)0, a->width - i, 0);
    const float as_divisor = top == 0.0f ? 0.0f : inner(x, dy, a->width) / (top * total(ties));
    EACH_VECTOR(i, a->width)
        store(AT(a->dx) + item * a->width + i, a->width - i, factor * (peek(dy + i) - (peek(x + i) == top ? (real)as_divisor : (real)0)));
}

// ---------------------------------------------------------------------------------------------------------------------
// The kernel (engine/plan.py)
// ---------------------------------------------------------------------------------------------------------------------

#define OPERATIONS(X)                                                                                                  \
    X(Gaussian) X(RandomMask) X(UpdateWeights) X(UpdateParams) X(Sum) X(DeActivation) X(ElementMult)                   \
    X(CrossEntropyGrad) X(VAE) X(VAEGrad) X(TimeCode) X(Copy) X(Transpose) X(Gather) X(PickRows) X(PickRowsGrad)       \
    X(STFS) X(Normalize) X(NormalizeGrad) X(SoftMax) X(SoftMaxGrad) X(TopColumns) X(RunningSum) X(ScalarToVector)      \
    X(MaxPool) X(MaxPoolGrad) X(MatMul) X(DotProducts) X(NormNoise) X(Neurons) X(NeuronsGrad) X(RevIn) X(RevInGrad)    \
    X(Harmonics) X(AtMost) X(Draw) X(SparseScores) X(SparseScoresGrad)                                                 \
    X(GateLineAttention) X(GateLineAttentionGrad) X(GraphScores) X(ExpertQueues) X(ExpertProduct) X(ExpertProductGrad)

#define CODE(Name) Name##Code,
#define CASE(Name) case Name##Code: Name(PASS, words + 1, first, last); break;
enum { OPERATIONS(CODE) };

// A work-group runs one task: a list of pieces, each a range of one operation's items. The launch's global offset
// picks the tasks. Task t has the pieces between words plan[t] and plan[t + 1]; a piece is three words: where its
// operation lies (after `operations`), its first item, and the item after its last.
__kernel __attribute__((reqd_work_group_size(GROUP, 1, 1))) __attribute__((vec_type_hint(real)))
void RunOperations(global float *memory, global float *scratch, global float *plan, int operations) {
    local float shared[SHARED_FLOATS];
    global const int *table = (global const int *)plan;
    const int task = get_global_offset(0) / GROUP + get_group_id(0);
    for (int piece = table[task]; piece < table[task + 1]; piece += 3) {
        global const int *words = table + operations + table[piece];
        const int first = table[piece + 1], last = table[piece + 2];
        switch (*words) { OPERATIONS(CASE) }
#if GROUP > 1
        barrier(CLK_GLOBAL_MEM_FENCE | CLK_LOCAL_MEM_FENCE);
#endif
    }
}
