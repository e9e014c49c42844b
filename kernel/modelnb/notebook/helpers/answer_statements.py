"""Finds what a sentence states about the data in typed words: names, numbers and comparisons, in English."""

import re
from collections.abc import Collection, Iterator

# In the text that is searched, one of these stands for each field, and for words that a branch or a claim guards.
FIELD, RANK_FIELD, COUNT_FIELD, LIMIT_FIELD, GUARDED = "\ue000", "\ue001", "\ue002", "\ue003", "\ue004"
FIELDS = FIELD + RANK_FIELD + COUNT_FIELD + LIMIT_FIELD

RANKS = """best worst most least top bottom lead leads led leading leader leaders winner winners wins won tops topped
peak peaks peaked peaking trough maximum minimum max min dominant ranks ranked runner-up followed follows foremost
favourite favorite main primary chief principal priciest bottomed standout frontrunner first-place last-place"""
RECORDS = "record-high record-low all-time ever unprecedented"
# The adjectives whose forms in -er and -est compare.
ADJECTIVES = """high low larg small bigg great few strong weak fast slow quick cheap long short old young heavi light
busi quiet steep sharp wid narrow deep rich poor hott cold warm cool wett dri saf riski clos tall pric prici costli
happi healthi sick rar common thinn thick tight broad dens flatt smooth steadi mild easi hard lean farth near"""
COMPARISONS = """more less better worse above below ahead behind beat beats beaten beating short equal equals tie tied
ties identical same similar similarly comparable level-with par unchanged outsold overtook overtaken superior inferior
met meets missed misses within beyond differ differs differed twice half double triple quadruple
matches matched indistinguishable alike outgrew outgrown outdid outearned outspent doubling"""
# The stems of regular verbs, without a final e.
VERBS = """increas decreas declin improv worsen climb jump surg soar spik plung plummet slump tumbl dip dipp drop dropp
slip slipp gain recover rebound expand contract widen narrow accelerat decelerat slow strengthen weaken doubl tripl
quadrupl halv exceed surpass outperform underperform outpac outnumber outweigh outstrip outrank overtak outsell trail
lag lagg dominat reduc deteriorat stabilis stabiliz plateau stagnat stall eas soften erod diminish dwindl skyrocket
collaps rais lower boost revers converg diverg fluctuat dwarf eclips bounc cool slid tank sagg balloon swell taper
ralli retreat escalat multipli trebl outscor undershoot overshoot"""
TRENDS = """rise rises rose risen rising fall falls fell fallen falling grow grows grew grown growing shrink shrinks
shrank shrunk shrinking sank sunk slid lost upward upwards downward downwards uptick downturn upturn uptrend downtrend
flat stable steady steadily consistently consecutive reduction improvement recovery slowdown shortfall surplus deficit
profitable unprofitable loss-making volatile seasonal streak momentum continues continued persists"""
JUDGEMENTS = """significant significantly insignificant nonsignificant non-significant positive positively negative
negatively inversely correlated uncorrelated strong strongly weak weakly moderate moderately negligible substantial
substantially slight slightly marginally skewed right-skewed left-skewed symmetric high low rare rarely concentrated
evenly balanced imbalanced reject rejected rejects healthy poor poorly modest sharply
large small huge tiny big wide thin narrow sizeable sizable considerable considerably clear clearly meaningful notable
notably barely hardly narrowly excellent good sufficient insufficient unrelated independent uneven unusual unusually"""
AMOUNTS = """none nobody nothing neither never always majority minority mostly bulk everyone zero two three four five
six seven eight nine ten eleven twelve twenty dozen dozens hundreds thousands millions thirds quarters twofold
threefold tenfold few several many"""
PERIODS = """January February March April May June July August September October November December Jan Feb Mar Apr Jun
Jul Aug Sep Sept Oct Nov Dec Monday Tuesday Wednesday Thursday Friday Saturday Sunday Q1 Q2 Q3 Q4 H1 H2"""
# Words of the lists above that compare nothing here, addresses, and the level of an interval.
IDIOMS = (
    r"\b(?:at (?:least|most)(?= ?[\ue003])|most recent(?:ly)?|(?:see|shown|listed|table|chart|figure|plot|is|are|as)"
    r"s? (?:above|below)(?= ?(?:[.:,)]|$))|(?:table|chart|figure|plot|list)s? (?:above|below)"
    r"|as follows|ranked by|lead time"
    r"|(?:for )?more (?:details?|information)|in short|least squares|same (?:period|month|quarter|week|day|time)"
    r"|(?:made|make|makes|add|adds|added|sum|sums|set|look|looked) up|(?:broken|break|breaks) down"
    r"|(?<!ed )(?<!went )up to|two-(?:sided|tailed|sample|way)|min-max|question (?:gives|names|sets|has) no"
    r"|(?:value|number|result)s (?:above|below)(?= are)"
    r"|(?:false|true) (?:positive|negative)|(?:first|second) half|9[059] ?% (?:confidence|ci\b|interval))"
    r"|https?://[^\s)]+|\]\([^)]*\)|<[a-z/][^>]*>|&#?\w+;"
)
RANK_PHRASES = (
    r"\b(?:(?:comes?|came|is|was|finish\w*|placed|in) (?:in )?(?:first|second|third|last)(?! (?:month|year|week|quar))"
    r"|number one|stands? out|stood out|drives?|drove|driven)\b"
)
OTHER_PHRASES = (
    r"\b(?:(?:is|are|was|were|went|goes|edged|ticked|moved|trend\w*|picked) (?:\w+ly )?(?:up|down)\b"
    r"|(?:up|down)(?= (?:by|from|on|to|[$€£]?[\ue000-\ue003]))"
    r"|(?:over|under)(?= (?:the |its |our )?(?:budget|target|plan|forecast|goal|limit"
    r"|[$€£]?[\ue000-\ue003]))|(?:on|off) (?:track|target)|in line with|in a row|normally distributed"
    r"|(?:a|one)[ -](?:third|quarter|fifth|tenth)"
    r"|(?:hit|reach\w*|achiev\w*) (?:the |its |our )?(?:target|goal|budget|plan)|(?:was|were) (?:reached|achieved)"
    r"|most (?:of|are|were|have|had)|(?:fits?|perform\w*|did|does) well|(?:broke|breaks?) even|(?:is|are) closing"
    r"|each \w+ (?:made|has|had|is|was|shows?|saw)|only(?= [$€£]?[\ue000-\ue003])|(?:made|ran at) a (?:loss|profit)"
    r"|(?:has|have|contains?|are) (?:some )?(?:outliers|duplicates|gaps|missing)"
    r"|(?:a|net) (?:loss|profit) of|the only|only one|one of the|out of stock|the lion's share)"
)
# "All regions grew" and "no order is late" state something, and "across all regions" does not.
QUANTIFIERS = r"(?<!across )(?<!of )(?<!for )(?<!over )(?<!from )(?<!on )\b(?:all|every|both|no)(?= [a-z\ue000-\ue004])"
NEGATIONS = r"\b(?:(?:did|does|do|has|have|is|are|was|were)(?: not|n['’]t)) \w+"
# These show that a sentence is about the report, its method or its limits, and not about what was found.
ABOUT_THE_REPORT = (
    r"\b(?:(?:table|chart|figure|plot|graph|picture|list|report|notebook|analysis|answer|question|summar(?:y|ie)|file"
    r"|column|row|amount|unit|source|note|detail|method|definition|breakdown)s?|here|see|please|thanks?|let me"
    r"|(?:assum|comput|calculat|defin|measur|includ|exclud|round|sav|load|sort|group|count|cover|us)(?:e|es|s|ed|ing)?"
    r"|based on|shown|listed|written|sent|done|may|might|could|causa\w+)\b"
)
ENGLISH = "the of and to is was are were with for by that this it at from has have had than its"
# The commonest words of other languages with Latin letters, less those that English has too.
NOT_ENGLISH = """der das den dem und ist sind von mit für auf im nicht ein eine auch um bei le la les de des du une et
est sont avec pour sur dans à au el los las del una es con por para en que más fue il di che è della sono gli uma são
não em foi com het een van zijn op och är på av og er til ikke się jest na je že ja oli ve bir için ile dan yang
și în az és"""


def typed_statements(text: str, names: Collection[str], columns: Collection[str], leads_to_ranking: bool) -> list[str]:
    """Return the words of a sentence that no field follows the data for. `names` are those of the data."""
    found = [name for name in names if name in text and re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text)]
    found = [name for name in found if name.lower() not in columns]
    for known in sorted([*columns, *found], key=len, reverse=True):
        if known and known.lower() in text.lower():
            text = re.sub(rf"(?i)(?<!\w){re.escape(known)}(?!\w)", "_", text)
    periods = set(PERIODS.split())
    found += [word for word in re.findall(r"\w+", text) if word in periods]
    text = re.sub(IDIOMS, "_", text.lower())
    found += re.findall(r"(?<![\w.])\d(?:[\d,.]*\d)?%?", text)
    return [*found, *comparisons(text.replace("*", ""), leads_to_ranking)]


def is_finding(text: str) -> bool:
    """Return whether a sentence is a yes or a no, or has neither field nor guard and is not about the report."""
    text = text.lower()
    if re.match(r"[\W_]*(?:yes|no)[*_]*(?:[.,:;!]| ?[—–]| -|$)", text):
        return True
    is_typed = not any(mark in text for mark in FIELDS + GUARDED)
    return is_typed and len(text.split()) > 2 and not re.search(ABOUT_THE_REPORT, text)


def is_other_language(wording: str) -> bool:
    """Return whether the words are not English, so that the lists above can't find their comparisons."""
    words = re.findall(r"[^\W\d_]+", wording.lower())
    english, others = set(ENGLISH.split()), set(NOT_ENGLISH.split())
    foreign = [word for word in words if word in others or (len(word) > 2 and word.isalpha() and not word.isascii())]
    # Some scripts have no spaces, so that one word may be the whole answer.
    is_enough = len(foreign) > 1 or 2 * len("".join(foreign)) > len("".join(words))
    return is_enough and len(foreign) > sum(word in english for word in words)


def comparisons(text: str, leads_to_ranking: bool) -> Iterator[str]:
    clauses = re.split(r"[,;(—–]| - |\b(?:and|but|while|whereas)\b", text)
    ranks = [ranking_words(clause) for clause in clauses]
    is_one_ranking = sum(map(bool, ranks)) == 1 and (RANK_FIELD in text or leads_to_ranking)
    for clause, ranking in zip(clauses, ranks):
        records = [word for word in words_in(clause) if word in RECORDS.split()]
        records += re.findall(r"\b(?:a (?:new )?record|new high|on record)\b", clause)
        if ranking:
            records += re.findall(r"\b(?:so far|to date|since|yet)\b", clause)
        if RANK_FIELD not in clause and (records or not is_one_ranking):
            yield from ranking or records
        # In "orders above {{ limit }}" the words only say what was counted. In "is above {{ limit }}" they state it.
        if not re.search(r"\b(?:is|are|was|were|stay\w*|remain\w*)\b[^\ue000-\ue003]*\ue003", clause):
            clause = re.sub(r"\w+(?: than)? [$€£]?\ue003", FIELD, clause)
        if COUNT_FIELD not in clause:
            yield from comparing_words(clause)
        yield from (word for word in words_in(clause) if word in AMOUNTS.split())
        if not any(mark in clause for mark in FIELDS):
            yield from re.findall(r"\bgrowth\b(?! (?:rate|by|per)\b)", clause) if len(clause.split()) > 3 else ()
            yield from re.findall(NEGATIONS, clause) if GUARDED not in clause else ()
        yield from re.findall(QUANTIFIERS, clause)


def words_in(clause: str) -> list[str]:
    """Return the words, and the parts of those with a hyphen."""
    words = re.findall(r"[a-z]+(?:-[a-z]+)*", re.sub(r"\w+_\w+", "", clause))
    return [*words, *(part for word in words if "-" in word for part in word.split("-"))]


def ranking_words(clause: str) -> list[str]:
    known = {*RANKS.split(), *(f"{stem}est" for stem in ADJECTIVES.split())}
    found = [word for word in words_in(clause) if word in known or re.fullmatch(r"\w{2,}(?:i|(\w)\1)est", word)]
    return [*found, *re.findall(RANK_PHRASES, clause)]


def comparing_words(clause: str) -> list[str]:
    known = {*COMPARISONS.split(), *TRENDS.split(), *JUDGEMENTS.split()}
    known.update(f"{stem}er" for stem in ADJECTIVES.split())
    known.update(stem + end for stem in VERBS.split() for end in ("", "e", "s", "es", "ed", "ing"))
    # These are more often nouns, or say what the code did.
    known -= {"contract", "contracts", "dropped", "dropping", "ease"} if " row" in clause else {"contract", "contracts"}
    found = [word for word in words_in(clause) if word in known]
    return [*found, *re.findall(OTHER_PHRASES, clause), *re.findall(r"\b(?!rather|other)\w+er(?= than\b)", clause)]
