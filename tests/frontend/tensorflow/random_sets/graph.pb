
I
x0Placeholder*)
shape :ÿÿÿÿÿÿÿÿÿÿÿÿÿÿÿÿÿÿ*
dtype0	
I
x1Placeholder*
dtype0	*)
shape :ÿÿÿÿÿÿÿÿÿÿÿÿÿÿÿÿÿÿ
~
DenseToDenseSetOperationDenseToDenseSetOperationx0x1*
set_operationintersection*
validate_indices(*
T0	
7
IdentityIdentityDenseToDenseSetOperation*
T0	
;

Identity_1IdentityDenseToDenseSetOperation:1*
T0	
;

Identity_2IdentityDenseToDenseSetOperation:2*
T0	
y
DenseToDenseSetOperation_1DenseToDenseSetOperationx0x1*
set_operationunion*
validate_indices(*
T0	
;

Identity_3IdentityDenseToDenseSetOperation_1*
T0	
=

Identity_4IdentityDenseToDenseSetOperation_1:1*
T0	
=

Identity_5IdentityDenseToDenseSetOperation_1:2*
T0	
w
DenseToDenseSetOperation_2DenseToDenseSetOperationx0x1*
set_operationa-b*
validate_indices(*
T0	
;

Identity_6IdentityDenseToDenseSetOperation_2*
T0	
=

Identity_7IdentityDenseToDenseSetOperation_2:1*
T0	
=

Identity_8IdentityDenseToDenseSetOperation_2:2*
T0	
w
DenseToDenseSetOperation_3DenseToDenseSetOperationx0x1*
set_operationb-a*
validate_indices(*
T0	
;

Identity_9IdentityDenseToDenseSetOperation_3*
T0	
>
Identity_10IdentityDenseToDenseSetOperation_3:1*
T0	
>
Identity_11IdentityDenseToDenseSetOperation_3:2*
T0	"ª