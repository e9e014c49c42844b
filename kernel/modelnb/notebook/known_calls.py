"""What the calls of Python and of the common libraries do. A call that is not listed may change all that it gets."""

# ruff: noqa: SIM905

# These reach variables or run code in a way that the source doesn't show.
DYNAMIC = frozenset("eval exec globals locals vars dir __import__ get_ipython In Out _ __ ___ _ih _oh".split())
DYNAMIC_ATTRIBUTES = frozenset(
    "_getframe currentframe f_globals __globals__ user_ns modules import_module reload run_path run_module Thread "
    "Timer create_task ensure_future".split()
)
PYTHON_MAGICS = frozenset({"time", "capture", "prun"})
FILE_MAGICS = frozenset({"bash", "sh", "script", "sx", "system", "!", "writefile"})
SETTING_MAGICS = frozenset({"pip", "matplotlib", "config", "env", "cd", "precision"})

# Their results hold no part of their arguments that could change.
FRESH = frozenset(
    "len int float str bool repr format round abs any all isinstance hasattr callable range ord chr print display "
    "mean median std var count nunique size corr cov quantile describe value_counts idxmax idxmin argmax argmin "
    "isna notna isnull notnull isin between duplicated to_string to_markdown lower upper strip lstrip rstrip "
    "startswith endswith strftime score predict predict_proba arange linspace zeros ones splitlines deepcopy".split()
)
# Their results are new objects, which may hold the items of their arguments.
COPYING = frozenset(
    "list dict set sorted copy assign merge join concat drop dropna drop_duplicates sort_values sort_index fillna "
    "query agg aggregate sum min max pivot pivot_table melt nlargest nsmallest sample replace reset_index set_index "
    "rename unstack to_frame to_dict tolist to_list cumsum".split()
)
# Reading their results changes them.
LAZY = frozenset(
    "iter map filter zip enumerate reversed open iterrows itertuples items finditer glob rglob iterdir "
    "defaultdict".split()
)
# These are done with an iterator or a function when they return.
CONSUMING = frozenset(
    "list tuple dict set frozenset sorted sum min max any all next join extend update Counter DataFrame Series concat "
    "apply applymap agg aggregate assign transform sort sort_values rename pivot_table".split()
)
CHANGING_BUILTINS = frozenset({"next", "setattr", "delattr"})

# Methods that change neither their object nor their arguments, unless they get one of `CHANGING_KEYWORDS`.
READING_METHODS = (FRESH | COPYING | LAZY) | frozenset(
    "add_prefix add_suffix alias apply applymap argsort astype autocorr bfill capitalize casefold cast clip collect "
    "combine_first contains convert_dtypes corrwith cumcount cummax cummin cumprod date day_name decode diff div "
    "divide dot drop_nulls droplevel encode eq equals ewm exists expanding explode extract ffill find findall first "
    "flatten floor fullmatch ge get get_group get_level_values group_by groupby gt head index info interpolate "
    "intersection is_file isdigit isoformat issubset issuperset item keys kurt last le lt mask match memory_usage "
    "mode month_name most_common mul multiply ne ngroup normalize nth otherwise partition pct_change pipe prod rank "
    "ravel read_bytes read_text reindex removeprefix removesuffix rename_axis resample reshape rolling rsplit select "
    "select_dtypes sem set_axis shift skew slice split squeeze stack sub subtract swaplevel tail take then title "
    "to_numpy to_pandas to_period to_series to_timestamp total_seconds transform transpose tz_convert tz_localize "
    "unique values where with_columns xs zfill union difference eval summary conf_int".split()
)
# Methods that change their object, and keep their arguments as they are.
FILLING_METHODS = frozenset(
    "append appendleft extend insert add update setdefault pop popleft popitem remove discard clear sort reverse "
    "fill".split()
)
FITTING_METHODS = frozenset({"fit", "fit_transform", "fit_predict", "partial_fit"})
# The methods of a generator of random numbers that leave their arguments alone.
GENERATOR_METHODS = frozenset(
    "random integers randint normal standard_normal uniform choice choices permutation poisson binomial exponential "
    "lognormal gauss".split()
)
CHANGING_KEYWORDS = frozenset({"out", "ax", "random_state", "rng", "buf", "file"})
DRAWING = frozenset({"sample", "shuffle", "rvs"})
# These look up variables that their strings name.
QUERYING = frozenset({"sql", "execute", "executemany", "query", "eval", "table", "from_query"})
FETCHING = frozenset({"df", "pl", "fetchall", "fetchone", "fetchdf", "duckdb_frame"})

# The functions of these change nothing, but for `CHANGING_FUNCTIONS`.
READING_MODULES = frozenset(
    "pandas numpy polars math statistics datetime re json collections itertools functools operator string textwrap "
    "decimal fractions copy time calendar dataclasses typing pathlib pprint plotly altair IPython".split()
)
# Those of these may also draw random numbers.
MODEL_MODULES = frozenset({"scipy", "sklearn", "statsmodels"})
CHANGING_FUNCTIONS = frozenset(
    "put putmask place copyto fill_diagonal put_along_axis at setitem delitem iadd methodcaller shuffle".split()
)
# numpy's functions that write into one more argument than they compute with, by the number of their inputs.
WITH_OUTPUT = {
    **dict.fromkeys("abs ceil cos exp floor log log10 log1p log2 negative sign sin sqrt square tanh".split(), 1),
    **dict.fromkeys("add divide dot floor_divide matmul maximum minimum mod multiply power subtract".split(), 2),
    "clip": 3,
}
PLOTTING_MODULES = frozenset({"matplotlib", "seaborn"})
PLOTTING_METHODS = frozenset({"plot", "hist", "boxplot"})
# After one of these, a figure may stay open when its cell ends.
KEEPING_FIGURES = frozenset({"use", "switch_backend", "ioff", "interactive"})
# A function whose name starts so changes how later cells behave.
SETTING_PREFIXES = tuple(
    "set_ seterr setlocale setrecursion setcontext reset_option use rc filterwarnings simplefilter chdir putenv "
    "register_ enable disable basicConfig switch_backend getcontext ioff".split()
)
FILE_READING_PREFIXES = tuple(
    "read scan_ load open genfromtxt fromfile memmap Excel glob rglob iterdir listdir exists is_file isfile "
    "getsize".split()
)
FILE_WRITING_PREFIXES = tuple(
    "to_csv to_excel to_parquet to_feather to_pickle to_json to_html to_file to_sql to_hdf tofile save write dump "
    "sink_ ExcelWriter mkdir makedirs unlink rmtree rmdir touch".split()
)
