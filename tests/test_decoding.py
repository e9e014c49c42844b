import io

import pytest

from modelnb import decoding

UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
SENTENCES = {
    "cp1251": "Возврат денег производится в течение четырнадцати дней после покупки товара.",
    "cp1253": "Η επιστροφή των χρημάτων γίνεται μέσα σε δεκατέσσερις ημέρες από την αγορά.",
    "cp1255": "ההחזר הכספי ישולם בתוך ארבעה עשר ימים מיום הרכישה של המוצר בחנות שלנו.",
    "cp1256": "يتم رد المبلغ خلال أربعة عشر يوما من تاريخ شراء المنتج من المتجر.",
    "cp932": "返金は商品の購入から十四日以内に行われます。詳しくはお問い合わせください。",
    "gb18030": "退款将在购买商品后的十四天内支付。如果您有任何问题，请与我们联系。",
    "big5": "退款將在購買商品後的十四天內支付。如果您有任何問題，請與我們聯繫。",
    "cp949": "환불은 상품을 구매한 날부터 십사일 이내에 이루어집니다. 자세한 내용은 문의해 주세요.",
}


@pytest.mark.parametrize("encoding", [*UNICODE, "cp1252"])
def test_short_western_tables(encoding):
    for value in ("São", "Café", "Größe", "Ação", "£5", "€5", "½", "20°C", "Jyväskylä"):
        for rows in (1, 50):
            table = "name,n\n" + f"{value},1\n" * rows
            assert decoding.decode(table.encode(encoding)) == table


@pytest.mark.parametrize(("encoding", "text"), SENTENCES.items(), ids=SENTENCES)
def test_other_scripts(encoding, text):
    for each in (encoding, "utf-8", "utf-16"):
        assert decoding.decode(text.encode(each)) == text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp932", "gb18030"])
def test_a_long_file_is_judged_by_whole_characters_wherever_they_start(encoding):
    for padding in range(999_996, 1_000_001):
        text = "a" * padding + f"{SENTENCES['cp932']}\n" * 2000
        assert decoding.encoding_of(io.BytesIO(text.encode(encoding))) == encoding


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_long_text_without_spaces(encoding):
    for start in range(4):
        text = "a" * start + "📘" * 40_000
        assert decoding.decode(text.encode(encoding)) == text


@pytest.mark.parametrize(
    ("text", "encoding", "declared"),
    [
        ("Łódź", "iso8859-2", "ISO-8859-2"),
        ("да", "koi8-r", "koi8-r"),
        ("返金", "iso2022-jp", "ISO-2022-JP"),
        ("Łódź", "utf-8-sig", "iso-8859-2"),
        ("é", "utf-8", "iso-8859-1"),
        ("é", "utf-8", "windows-1252"),
        ("€", "cp1252", "latin1"),
        ("é", "utf-8", "zlib"),
    ],
)
def test_a_declared_encoding_counts_unless_it_is_a_default(text, encoding, declared):
    assert decoding.decode(text.encode(encoding), declared) == text


@pytest.mark.parametrize(
    "data", [b"PK\x03\x04" + bytes(range(9)) * 9, bytes(range(256)), b"\x7fELF\2\1\1" + bytes(99) + b"x"]
)
def test_binary_is_not_text(data):
    with pytest.raises(decoding.NotText):
        decoding.decode(data)
