import random

import pytest

from neuronet import InputError
from neuronet.mql5.importer import evaluate_constant


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("-7 / 2", -3),
        ("-7 % 3", -1),
        ("7 / 2.0", 3.5),
        ("2147483647 + 1", -(2**31)),
        ("uint(1) - 2", 2**32 - 1),
        ("-1 < (uint)1", False),
        ("(uint)-1 / 2", 2**31 - 1),
        ("(char)400", -112),
        ("3000000000 * 2L", 6_000_000_000),
        ("int(0.7f * 10)", 7),
        ("int((double)0.7f * 10)", 6),
        ("int(-2.9)", -2),
        (".5 + 5. + 1E+1 + 0x1e+1", 46.5),
        ("1 << 4 | 3 & ~1 ^ 1", 19),
        ("-16 >> 2", -4),
        ("(1 ? 1 : 2.0) / 2", 0.5),
        ("(0 ? MathSqrt(-1) : 3) / 2", 1.5),
        ("0 ? 1 / 0 : 1 ? 5 : 6", 5),
        ("0 && 1 / 0 || 2", True),
        ("MathMax(7, 1) / 2", 3),
        ("MathMin(7, 9.0) / 2", 3.5),
        ("MathRound(2.5) - MathRound(-0.5)", 4.0),
        ("MathPow(2, 3) + MathCeil(0.1) + floor(1.9) + MathAbs(-2) + MathMod(7, 4)", 15.0),
        ("NormalizeDouble(0.126, 2)", 0.13),
        ("PeriodSeconds(PERIOD_H4) + PeriodSeconds(PERIOD_W1)", 14400 + 604800),
        ("sizeof(long) + sizeof(1.0f)", 12),
        ('"a\\\\" "b" + IntegerToString(3) + StringFormat("_%d%s", 4, "x")', "a\\b3_4x"),
    ],
)
def test_expression(expression, expected):
    value = evaluate_constant("X", expression)
    assert (value, type(value)) == (expected, type(expected))


def test_integer_division_truncates_for_any_signs():
    draw = random.Random(1)
    for _ in range(40):
        a, b = draw.randint(-999, 999), draw.choice([-1, 1]) * draw.randint(1, 30)
        assert evaluate_constant("X", f"{a} / {b} * 1000 + {a} % {b}") == int(a / b) * 1000 + a - int(a / b) * b


@pytest.mark.parametrize(
    ("head", "body", "count"),
    [
        ("", "int n = 100; while(n > 1) { n /= 2; d.count++; }", 6),
        ("", "do d.count += 5; while(false);", 5),
        ("", "for(int i = 0, j = 9; ; i++, --j) { if(i == 1) continue; if(i > j) break; d.count += i; }", 9),
        ("", "switch(2) { case 1: d.count = 1; case 2: d.count += 2; default: d.count += 4; break; case 3: ; }", 6),
        ("", "for(int i = 0; i < 3; i++) switch(i) { default: d.count++; break; case 1: continue; }", 2),
        ("", "if(true) if(false) d.count = 1; else d.count = 2;", 2),
        ("", "int a = 1; { int a = 5; a++; } d.count = a; d.count ^= 3; d.count <<= 2;", 8),
        ("", "int a = 6, b = 2; d.count = (a) - (b) * (b) + (a < b || b > (a));", 2),
        ("", "d.count = /* 1 // */ 2; // 3 /*", 2),
        ("", "int t[2][3] = {{1, 2}, {4, 5, 6}}; d.count = t[0][2] + t[1][2] + ArraySize(t) + ArrayRange(t, 1);", 15),
        ("", "int t[]; ArrayResize(t, 4); ArrayInitialize(t, 2); d.count = t[3] * sizeof(t) / sizeof(int);", 8),
        ("", "int t[] = {1, 2, 3}; ArrayCopy(d.units, t); ArrayCopy(d.units, t, 0, 2); d.count = d.units[0] * 10"
             " + d.units.Size();", 33),
        ("", "CLayerDescription own; own.count = 4; d.Copy(GetPointer(own)); own.count = 5;", 4),
        ("", "if(CheckPointer(d) != POINTER_INVALID && d != NULL) ((CLayerDescription*)net.At(0)).count = 3;", 3),
        ("", 'Print(__FUNCTION__, GetLastError(), d.count++); PrintFormat("%f", TimeCurrent());', 1),
        ("", "if(!d) ReturnFalse; if(!net) DeleteObjAndFalse(d) d.count = 1;", 1),
        ("", "int ширина\u00a0= 3; d.count = ширина;", 3),
        ("const int A = 3, B = A * 2; int C;", "d.count = B + C;", 6),
        ("int a = 1; int b = a;", "a = 7; d.count = b;", 1),
        ('input group "Net" input uint Wide = 4; sinput double K = 1.5; CTrade Trade;', "d.count = Wide * K;", 6),
        ("enum ESize { SMALL = 2, BIG, }; input ESize Size = BIG;", "d.count = (ESize)Size + SMALL;", 5),
        ("int F(int n) { return n < 2 ? 1 : n * F(n - 1); }", "d.count = F(4);", 24),
        ("int Half(double x) { return x / 2; }", "d.count = Half(7) * 2;", 6),
        ("void Grow(uint &n, const int &t[]) { n += t[1]; }", "int t[] = {1, 8}; Grow(d.count, t);", 8),
        ("int F(int a = 2); int F(int a) { return a; } int F(int a, int b) { return b; }", "d.count=F()+F(0, 5);", 7),
        ("int F(int a) { return 1; } int F(double a) { return 2; }", "d.count = F(0.5) * 10 + F(1);", 21),
        ("int Next(void) { static int n = 0; return ++n; }", "Next(); d.count = Next();", 2),
        ("#define N 3+2", "d.count = N * 2;", 7),
        ("#define N -1", "d.count = 5-N;", 6),
        ("#define Scale(f, e) (f*0.5f + \\\n e*1e+1)", "d.count = Scale(Scale(4, 0), 2);", 21),
        ("#define Set(field, v) d.c##field = v", "Set(ount, 9);", 9),
        ("#define A\n#ifdef A\n#define N 1\n#else\n#define N 2\n#endif\n#undef A", "#ifndef A\nd.count=N;\n#endif", 1),
        ("#define N 4\n#if N > 5 || defined(M)\n#error no\n#elif N == 4\nint n = 2;\n#endif", "d.count = n;", 2),
    ],
)  # fmt: skip
def test_statement(run, head, body, count):
    assert run(body, head).nets["net"][0].count == count


def test_descriptions_are_references_until_the_end(run):
    layers = run("net.Add(d); net.Add(net.At(0)); d.activation = LReLU; d.probability = 0.3f;").entries["net"]
    assert layers == [{"activation": "LReLU", "probability": 0.3}] * 3


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("d.count = Nothing;", "`Nothing`: Nothing is not defined"),
        ("d.count = MathRand();", "MathRand is not defined"),
        ("d.size = 1;", "`d.size`: a CLayerDescription has no field size"),
        ("d.count = 1 / 0;", "`1 / 0`: division by zero"),
        ("d.count = 2 - 5;", "count must be a whole number .* that is, -3"),
        ("d.count = 1e30;", "does not fit in uint"),
        ("d.activation = 99;", "activation must be one of"),
        ("d.windows[0] = 1;", "index 0 is outside an array of 0"),
        ("int n; d.count = n;", "read before it has a value"),
        ("const int n = 1; n++;", "it is a constant"),
        ("delete d; d.count = 1;", "has been deleted"),
        ("net.At(5).count = 1;", "the pointer is NULL"),
        ("if(!net.At(5)) return false;", "CreateDescriptions gives up here"),
        ("matrix m;", "cannot evaluate `matrix m;`: unexpected `m`"),
        ("d.count = MathMax(1);", "does not take 1 argument"),
        ("d.count = 5 % 2.0;", "integers only"),
        ("break;", "outside any loop"),
        ("#defien N 1", "cannot evaluate `#defien N 1`"),
        ("#ifdef", "malformed directive"),
        ("/* open", "never closed"),
        ("d.count = (1];", "`]` comes before the `\\(` of line 3 is closed"),
        ("while(true) {}", "limit of 200,000 steps"),
        ("for(;;) net.Add(d);", "limit of 1,000 layers"),
        ("int t[1000000000];", "0 to 10,000 elements"),
        ("int t[]; for(;;) { ArrayResize(t, 10000); ArrayFree(t); }", "limit of 200,000 steps"),
        ('string s = "a"; for(;;) s += s;', "at most 10,000 characters"),
        ("d.count = 1 << 1000000000;", "cannot be shifted"),
        ("CreateDescriptions(net);", "nested past the limit of 20"),
        ("d.count = " + "-" * 1 + " -" * 3000 + "1;", "nested too deeply"),
    ],
    ids=lambda text: text[:30],
)
def test_error_names_file_line_and_construct(run, body, message):
    with pytest.raises(InputError, match=f"Trajectory.mqh, line 3: .*{message}"):
        run(body)


@pytest.mark.parametrize(
    ("head", "use"),
    [
        ("#define M0 1\n" + "".join(f"#define M{n + 1} M{n}+M{n}\n" for n in range(40)), "M40"),
        ("#define T(x) " + "x+" * 500 + "1", "T(T(T(T(1))))"),
        ("#define J(x) x##x\n#define T(x) J(x)", "T(" * 60 + "a" + ")" * 60),
    ],
    ids=["chain", "arguments", "pasting"],
)
def test_runaway_macro_meets_the_limit(run, head, use):
    with pytest.raises(
        InputError, match=rf"Trajectory.mqh, line {head.count(chr(10)) + 3}: macros expand past the limit"
    ):
        run(f"d.count = {use};", head)
