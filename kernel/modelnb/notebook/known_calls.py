"""What the calls of Python and of the common libraries do. A call that is not listed may change all that it gets."""

# ruff: noqa: SIM905

# These reach variables or run code in a way that the source doesn't show.
DYNAMIC = frozenset("eval exec globals locals vars dir __import__ get_ipython In Out _ __ ___ _ih _oh".split())
DYNAMIC_ATTRIBUTES = frozenset(
    "_getframe currentframe f_globals __globals__ user_ns modules import_module reload run_path run_module Thread "
    "Timer create_task ensure_future".split()
)
HARMLESS_MAGICS = frozenset({"time", "capture", "prun"})

# Their results hold no part of their arguments that could change.
FRESH = frozenset(
    "len int float str bool repr format round abs any all isinstance hasattr callable range ord chr print display "
    "mean median std var count nunique size corr cov quantile describe value_counts idxmax idxmin argmax argmin "
    "isna notna isnull notnull isin between duplicated to_string to_markdown lower upper strip lstrip rstrip split "
    "startswith endswith strftime score predict predict_proba arange linspace zeros ones".split()
)
# Their results are used up, or computed, by whoever reads them.
LAZY = frozenset("iter map filter zip enumerate reversed open iterrows itertuples items finditer glob iterdir".split())
CHANGING_BUILTINS = frozenset({"next", "setattr", "delattr", "input", "breakpoint"})

# Methods that change neither their object nor their arguments, unless they get one of `CHANGING_KEYWORDS`.
READING_METHODS = (FRESH | LAZY) - {"open", "glob", "iterdir"} | frozenset(
    "abs add_prefix add_suffix agg aggregate alias apply applymap argsort assign astype bfill cast clip collect "
    "combine_first contains convert_dtypes copy cummax cummin cumprod cumsum day_name df diff div divide dot drop "
    "drop_duplicates drop_nulls droplevel dropna eq ewm expanding explode extract ffill fillna filter find first "
    "flatten floor ge get get_group get_level_values group_by groupby gt head index info interpolate item join keys "
    "kurt last le lt mask max melt memory_usage merge min mode month_name mul multiply ne nlargest normalize "
    "nsmallest nth otherwise pct_change pipe pivot pivot_table prod rank ravel reindex rename rename_axis replace "
    "resample reset_index reshape rolling select select_dtypes sem set_axis set_index shift skew sort_index "
    "sort_values squeeze stack sub subtract sum swaplevel tail take then title to_dict to_frame to_list to_numpy "
    "to_pandas to_period to_series to_timestamp tolist total_seconds transform transpose tz_convert tz_localize "
    "unique unstack values where with_columns xs zfill union intersection difference query eval sample".split()
)
# Methods that change their object, and keep their arguments as they are.
FILLING_METHODS = frozenset("append extend insert add update setdefault pop popitem remove discard clear sort".split())
CHANGING_KEYWORDS = frozenset({"inplace", "out", "ax", "copy", "random_state", "rng", "overwrite_input"})
DRAWING = frozenset({"sample", "shuffle", "rvs", "default_rng"})
# These look up variables that their strings name.
QUERYING = frozenset({"sql", "execute", "executemany", "query", "eval", "table", "from_query"})

# The functions of these change nothing, but for `CHANGING_FUNCTIONS`.
READING_MODULES = frozenset(
    "pandas numpy polars math statistics datetime re json collections itertools functools operator string textwrap "
    "decimal fractions copy time calendar dataclasses typing scipy IPython".split()
)
CHANGING_FUNCTIONS = frozenset(
    "put putmask place copyto fill_diagonal put_along_axis at setitem delitem iadd methodcaller nan_to_num".split()
)
PLOTTING_MODULES = frozenset({"matplotlib", "seaborn"})
PLOTTING_METHODS = frozenset({"plot", "hist", "boxplot"})
# A function whose name starts so changes how later cells behave.
SETTING_PREFIXES = tuple(
    "set reset_ use rc filterwarnings simplefilter chdir putenv register enable disable basicConfig Config "
    "switch_backend getcontext".split()
)
FILE_READING_PREFIXES = tuple(
    "read scan_ load open genfromtxt fromfile memmap Excel glob rglob iterdir listdir exists is_file stat".split()
)
FILE_WRITING_PREFIXES = tuple(
    "to_csv to_excel to_parquet to_feather to_pickle to_json to_html to_file to_sql to_hdf tofile save write dump "
    "sink_ ExcelWriter mkdir makedirs unlink rmtree rmdir touch".split()
)
