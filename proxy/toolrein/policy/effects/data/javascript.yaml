# What a code-mode script may use, by tree-sitter's names.
syntax: >
  program expression_statement lexical_declaration variable_declaration variable_declarator statement_block empty_statement if_statement
  else_clause for_statement for_in_statement try_statement catch_clause finally_clause return_statement break_statement
  continue_statement throw_statement await_expression call_expression new_expression arguments member_expression subscript_expression
  optional_chain binary_expression unary_expression update_expression ternary_expression parenthesized_expression
  assignment_expression augmented_assignment_expression arrow_function formal_parameters array object pair spread_element
  array_pattern object_pattern pair_pattern rest_pattern identifier property_identifier shorthand_property_identifier
  shorthand_property_identifier_pattern string template_string template_substitution number true false null undefined regex
  regex_pattern regex_flags
globals: >
  text image generatedImage notify exit store load yield_control ALL_TOOLS console JSON Promise Math String Number Boolean Array Date
  Error Set Map parseInt parseFloat
forbidden: >
  eval Function globalThis global self window Reflect Proxy WebAssembly ShadowRealm constructor prototype caller callee require
  process setTimeout setInterval prepareStackTrace fetch
