"""t5-small on CTranslate2 in int8."""

import ctranslate2_decoding

if __name__ == '__main__':
  ctranslate2_decoding.Main('int8', suffix=', int8')
